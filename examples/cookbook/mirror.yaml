apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: mirror}
spec:
  images:
    - {from: "*", to: mirror.example.com/}
  template:
    spec:
      imagePullSecrets: [{name: mirror}]
