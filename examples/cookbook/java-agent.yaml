apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: java-agent}
spec:
  match:
    annotations: {trace.example.com/java: "true"}
  params:
    container: {annotation: trace.example.com/container, default: "@app", from: [Pod]}
  initContainers:
    - name: java-agent
      image: example.com/java-agent:2
      command: [cp, /javaagent.jar, /agent/]
      volumeMounts: [{name: java-agent, mountPath: /agent}]
  template:
    spec:
      volumes: [{name: java-agent, emptyDir: {}}]
      containers:
        - name: $(podgraft.params.container)
          env: [{name: JAVA_TOOL_OPTIONS, append: "-javaagent:/agent/javaagent.jar", separator: " "}]
          volumeMounts: [{name: java-agent, mountPath: /agent, readOnly: true}]
  defaults:
    spec:
      containers:
        - name: $(podgraft.params.container)
          env: [{name: OTEL_SERVICE_NAME, value: $(podgraft.workload)}]
