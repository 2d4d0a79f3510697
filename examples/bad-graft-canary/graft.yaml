apiVersion: podgraft.dev/v1
kind: Graft
metadata: {name: log-level}
spec:
  target: Workloads
  rollout: {canary: 1, soak: 10s, onFailure: Rollback}
  template:
    spec:
      containers:
        - name: "*"
          env: [{name: LOG_LEVEL, value: degub}]
