apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: workers}
spec:
  match:
    names: [web]
  template:
    spec:
      containers: [{name: "@app", setArgs: [--workers=50]}]
  remove:
    spec:
      containers: [{name: "@app", args: [--debug]}]
