# Compared with plan too. These cannot be in one policy with those of grafts.yaml.
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: non-root}
spec:
  match: {names: ["web-*"]}
  template:
    spec:
      securityContext: {runAsNonRoot: true, seccompProfile: {type: Localhost, localhostProfile: p.json}}
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: unconfined}
spec:
  match: {kinds: [Job]}
  template:
    spec:
      containers: [{name: mesh, securityContext: {privileged: true}}]
      initContainers: [{name: setup, securityContext: {seccompProfile: {type: Unconfined}}}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: may-be-root}
spec:
  template:
    spec:
      containers: [{name: db, securityContext: {runAsNonRoot: false}}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: keeping}
spec:
  onConflict: Keep
  match: {kinds: [Pod, Job]}
  template:
    spec:
      hostname: kept
      dnsPolicy: Default
      hostAliases: [{ip: 10.0.0.1, hostnames: [db, cache]}]
      readinessGates: [{conditionType: example.com/ready}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: NotIn, values: [old]}]}]
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 10, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
      containers: [{name: "*", env: [{name: MODE, value: kept}]}]
---
apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: otherwise}
spec:
  match: {kinds: [Deployment]}
  defaults:
    spec:
      dnsPolicy: Default
      hostAliases: [{ip: 10.0.0.1, hostnames: [db, cache]}]
      readinessGates: [{conditionType: example.com/ready}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]
      topologySpreadConstraints:
        - {topologyKey: zone, whenUnsatisfiable: DoNotSchedule, maxSkew: 1, labelSelector: {matchLabels: {app: $(podgraft.workload)}}}
