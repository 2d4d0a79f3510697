apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: log-agent}
spec:
  params:
    path: {annotation: logs.example.com/path, pattern: "(/[a-z0-9_-]+)+"}
    tag: {annotation: logs.example.com/tag, default: "3.2", pattern: "[0-9.]+"}
    memory: {annotation: logs.example.com/memory, default: 64Mi}
  template:
    spec:
      volumes: [{name: agent-logs, emptyDir: {}}]
      containers:
        - name: "@app"
          volumeMounts: [{name: agent-logs, mountPath: $(podgraft.params.path)}]
  sidecars:
    - name: log-agent
      image: example.com/log-agent:$(podgraft.params.tag)
      args: [--read=/logs, --service=$(podgraft.workload)]
      volumeMounts: [{name: agent-logs, mountPath: /logs, readOnly: true}]
      resources: {limits: {memory: $(podgraft.params.memory)}}
