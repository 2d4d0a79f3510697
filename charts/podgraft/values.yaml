image:
  # Where you pushed the image built from the Dockerfile.
  repository: podgraft
  # The chart's appVersion when empty.
  tag: ""
  # sha256:...; it wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

serve:
  # The webhook and the controller.
  enabled: true

crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true

replicas: 2

# Never grafted. The release's own namespace is always left out too.
excludedNamespaces: [kube-system]

# Checks that a graft's Secrets exist, and lets restartOnConfigChange follow them.
# It grants the right to read every Secret in the cluster.
readSecrets: false

# Lets everyone with the built-in `admin` role in a namespace manage its Grafts.
namespaceAdminsMayGraft: true

# How many workloads one graft may roll at once.
maxRollouts: 3

# Evicts a StatefulSet's pod that is unready with a graft that was taken back. It grants the right to evict any pod.
evictStuckPods: false

# How long after the leader dies another replica takes over the controller.
leaseSeconds: 15

# Admits grafts with pod fields that are newer than podgraft.
allowUnknownFields: false
# Take CEL in namespaced Grafts, and not only in ClusterGrafts. Nothing limits an expression's memory, so
# whoever may write a Graft can then stop podgraft for all namespaces.
namespacedCel: false

# Any image with a static /bin/busybox, for classic sidecars. podgraft's default when empty.
helperImage: ""

webhook:
  # Private GKE clusters admit the API server to this port without a new firewall rule.
  port: 10250
  timeoutSeconds: 5
  # How long a replica that is stopping goes on answering, while traffic moves away from it.
  drainSeconds: 5
  # For clusters whose API server cannot reach pod addresses. Choose ports that are free on the nodes.
  hostNetwork: false

tls:
  # A Secret with tls.crt, tls.key and ca.crt, such as cert-manager writes. When empty, podgraft makes its own.
  existingSecret: ""
  # Of podgraft's own certificates. Each is replaced after a third of it.
  lifetime: 2160h

metrics:
  port: 8080

alerts:
  # A PrometheusRule, for the Prometheus Operator. You set up the scraping.
  enabled: false
  # What your Prometheus selects rules by.
  labels: {}

logLevel: info

resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# When empty, the replicas prefer different nodes.
affinity: {}

# The CloudNativePG plugin: see docs/cnpg.md.
cnpg:
  enabled: false
  # Where the CloudNativePG operator runs. The plugin must run beside it.
  namespace: cnpg-system
  replicas: 2
  # Built from the Dockerfile's `sidecar` target. REPOSITORY-sidecar:TAG of `image` when empty.
  # A change restarts every database that uses the plugin.
  sidecarImage: ""
  # Finds webhooks and feature gates that lose native sidecars, at the price of the right to create pods.
  dryRunPods: true
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
