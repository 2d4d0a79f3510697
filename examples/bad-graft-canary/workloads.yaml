apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cart}
    spec:
      selector: {matchLabels: {app: cart}}
      template:
        metadata: {labels: {app: cart}}
        spec: &pod
          terminationGracePeriodSeconds: 1
          containers:
            - name: app
              image: busybox:1.37
              # It refuses to start with a log level that it does not know.
              command: [sh, -c, 'case "${LOG_LEVEL:-info}" in info|debug) exec sleep 86400;; *) exit 1;; esac']
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: search}
    spec:
      selector: {matchLabels: {app: search}}
      template:
        metadata: {labels: {app: search}}
        spec: *pod
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: shop}
    spec:
      selector: {matchLabels: {app: shop}}
      template:
        metadata: {labels: {app: shop}}
        spec: *pod
