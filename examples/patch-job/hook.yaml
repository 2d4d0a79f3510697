apiVersion: v1
kind: ServiceAccount
metadata:
  name: podgraft-control-plane-longhorn-csi-plugin
  namespace: longhorn-system
  annotations:
    podgraft.dev/job-digest: "3267ee52"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podgraft-control-plane-longhorn-csi-plugin
  namespace: longhorn-system
rules:
  - apiGroups:
      - apps
    resources:
      - daemonsets
    resourceNames:
      - longhorn-csi-plugin
    verbs:
      - get
      - patch
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podgraft-control-plane-longhorn-csi-plugin
  namespace: longhorn-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podgraft-control-plane-longhorn-csi-plugin
subjects:
  - kind: ServiceAccount
    name: podgraft-control-plane-longhorn-csi-plugin
    namespace: longhorn-system
---
apiVersion: batch/v1
kind: Job
metadata:
  name: podgraft-control-plane-longhorn-csi-plugin
  namespace: longhorn-system
  labels:
    app.kubernetes.io/name: podgraft-hook
    podgraft.dev/hook: podgraft-control-plane-longhorn-csi-plugin
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
spec:
  backoffLimit: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podgraft-hook
        podgraft.dev/hook: podgraft-control-plane-longhorn-csi-plugin
      annotations:
        podgraft.dev/skip: "*"
        podgraft.dev/grafts: |
          apiVersion: podgraft.dev/v1
          kind: Graft
          metadata:
            name: control-plane
            namespace: longhorn-system
          spec:
            match:
              kinds:
                - DaemonSet
              names:
                - longhorn-csi-plugin
            template:
              spec:
                tolerations:
                  - key: node-role.kubernetes.io/control-plane
                    operator: Exists
                    effect: NoSchedule
    spec:
      serviceAccountName: podgraft-control-plane-longhorn-csi-plugin
      restartPolicy: Never
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: podgraft
          image: registry.example.com/podgraft:1
          args:
            - apply
            - daemonset/longhorn-csi-plugin
            - --graft=/etc/podgraft/grafts.yaml
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              cpu: "1"
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: grafts
              mountPath: /etc/podgraft
              readOnly: true
      volumes:
        - name: grafts
          downwardAPI:
            items:
              - path: grafts.yaml
                fieldRef:
                  fieldPath: metadata.annotations['podgraft.dev/grafts']
