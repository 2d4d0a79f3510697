apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: grace-cap}
spec:
  match:
    when: pod.spec.?terminationGracePeriodSeconds.orValue(30) > 120
  template:
    spec: {terminationGracePeriodSeconds: 120}
