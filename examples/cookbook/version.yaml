apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: version}
spec:
  template:
    spec:
      containers:
        - name: "@app"
          env:
            - name: SERVICE_VERSION
              value: {cel: "image.tag == '' ? null : image.tag"}
