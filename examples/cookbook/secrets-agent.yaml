apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: secrets-agent}
spec:
  params:
    role: {annotation: secrets.example.com/role, from: [Pod]}
  template:
    spec:
      volumes: [{name: agent-secrets, emptyDir: {medium: Memory}}]
      containers:
        - name: "@app"
          volumeMounts: [{name: agent-secrets, mountPath: /secrets, readOnly: true}]
  sidecars:
    - name: secrets-agent
      position: first
      image: example.com/secrets-agent:1
      args: [--role=$(podgraft.params.role), --write=/secrets]
      volumeMounts: [{name: agent-secrets, mountPath: /secrets}]
      startupProbe: {exec: {command: [test, -e, /secrets/.ready]}, periodSeconds: 1, failureThreshold: 60}
