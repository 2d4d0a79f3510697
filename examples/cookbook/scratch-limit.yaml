apiVersion: podgraft.dev/v1
kind: ClusterGraft
metadata: {name: scratch-limit}
spec:
  defaults:
    spec:
      volumes:
        - where: has(entry.emptyDir)
          emptyDir: {sizeLimit: 1Gi}
