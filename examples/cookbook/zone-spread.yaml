apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: zone-spread}
spec:
  match:
    kinds: [Deployment, StatefulSet]
  params:
    app: {label: app, from: [Pod]}
  defaults:
    spec:
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          labelSelector: {matchLabels: {app: $(podgraft.params.app)}}
