{{- if .Values.serve.enabled }}
{{- $name := include "podgraft.fullname" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
---
# It owns the registration, the Lease, the Secret and the ConfigMap, so the garbage collector deletes them with it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
rules:
  - apiGroups: [podgraft.dev]
    resources: [grafts, clustergrafts]
    verbs: [list, watch]
  - apiGroups: [podgraft.dev]
    resources: [grafts/status, clustergrafts/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets, replicasets]
    verbs: [get, list, watch, patch]
  # To see when a rollback brings back a graft that was taken off.
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get, list, watch, patch]
  # To see when a Job's pods are refused.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [replicationcontrollers, podtemplates]
    verbs: [get, list, watch, patch]
  # Namespaces for matching, pods for their health, and the rest for missing-config and restartOnConfigChange.
  - apiGroups: [""]
    resources: [namespaces, pods, configmaps{{ if .Values.readSecrets }}, secrets{{ end }}]
    verbs: [list, watch]
  # To know whether a namespace would take a grafted pod.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas, serviceaccounts]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  {{- if .Values.evictStuckPods }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  # The kubelets' versions decide the form of sidecars.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # It reads those that say why a pod is missing or waits.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, list, watch, create, patch, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ $name }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, create, patch, update]
  # How far the removal of each deleted graft has come.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-removals]
    verbs: [get, create, patch]
  {{- if not .Values.tls.existingSecret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, create, patch, update]
  {{- end }}
  # For a dry run only, which shows whether a Pod keeps its native sidecars.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    {{- include "podgraft.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # ClusterGrafts only for those who have `view` in the whole cluster, and so see all that they put into pods.
  - apiGroups: [podgraft.dev]
    resources: [grafts, clustergrafts]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    {{- include "podgraft.labels" . | nindent 4 }}
    {{- if .Values.namespaceAdminsMayGraft }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [podgraft.dev]
    resources: [grafts]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
