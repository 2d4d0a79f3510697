{{- /* One rule object. Each component that is enabled adds a group. */}}
{{- /* `helm upgrade --reuse-values` from 0.1 brings no `alerts` at all. */ -}}
{{- if and (.Values.alerts).enabled (or .Values.serve.enabled .Values.cnpg.enabled) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "podgraft.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "podgraft.labels" . | fromYaml) (.Values.alerts.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    {{- if .Values.serve.enabled }}
    {{- .Files.Get "files/alerts/serve.yaml" | nindent 4 }}
    {{- end }}
    {{- if .Values.cnpg.enabled }}
    {{- .Files.Get "files/alerts/cnpg.yaml" | nindent 4 }}
    {{- end }}
{{- end }}
