apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: proxy}
spec:
  template:
    spec:
      containers:
        - name: "*"
          env: &proxy
            - {name: HTTPS_PROXY, value: "http://proxy.example.com:3128"}
            - {name: NO_PROXY, append: "localhost,127.0.0.1,.svc,.cluster.local,10.96.0.0/12"}
      initContainers:
        - name: "*"
          env: *proxy
