apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: default-resources}
spec:
  defaults:
    spec:
      containers:
        - name: "*"
          resources: &usual {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 512Mi}}
      initContainers:
        - name: "*"
          resources: *usual
