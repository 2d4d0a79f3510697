apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: restricted}
spec:
  match:
    os: linux
    namespaceSelector: {matchLabels: {security.example.com/harden: "true"}}
  defaults:
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: "*"
          securityContext: &locked {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
      initContainers:
        - name: "*"
          securityContext: *locked
