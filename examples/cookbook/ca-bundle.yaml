apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: ca-bundle}
spec:
  match:
    namespaceSelector: {matchLabels: {ca.example.com/inject: "true"}}
  template:
    spec:
      volumes: [{name: ca-bundle, configMap: {name: ca-bundle}}]
      containers:
        - name: "*"
          volumeMounts: [{name: ca-bundle, mountPath: /etc/ca-bundle, readOnly: true}]
  defaults:
    spec:
      containers:
        - name: "*"
          env:
            - {name: SSL_CERT_FILE, value: /etc/ca-bundle/ca.crt}
            - {name: REQUESTS_CA_BUNDLE, value: /etc/ca-bundle/ca.crt}
            - {name: NODE_EXTRA_CA_CERTS, value: /etc/ca-bundle/ca.crt}
