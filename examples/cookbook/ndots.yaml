apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: ndots}
spec:
  defaults:
    spec:
      dnsConfig: {options: [{name: ndots, value: "2"}]}
