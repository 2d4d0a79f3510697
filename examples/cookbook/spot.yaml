apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: spot}
spec:
  match:
    selector: {matchLabels: {interruptible: "true"}}
  template:
    spec:
      tolerations: [{key: example.com/spot, operator: Exists, effect: NoSchedule}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference: {matchExpressions: [{key: example.com/spot, operator: Exists}]}
