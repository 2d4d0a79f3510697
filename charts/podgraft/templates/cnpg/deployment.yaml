{{- if .Values.cnpg.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podgraft.cnpg.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.cnpg.replicas }}
  # While no replica answers, CloudNativePG does not fail over the Clusters that use the plugin.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "podgraft.cnpg.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podgraft.cnpg.selectorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podgraft.cnpg.name" . }}
      securityContext:
        {{- include "podgraft.podSecurityContext" . | nindent 8 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- with index $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "podgraft.cnpg.selectorLabels" . | nindent 20 }}
        {{- end }}
      containers:
        - name: plugin
          image: {{ include "podgraft.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - cnpg
            - operator
            - --service={{ include "podgraft.cnpg.name" . }}
            - --owner={{ include "podgraft.cnpg.name" . }}
            - {{ printf "--sidecar-image=%s" (include "podgraft.cnpg.sidecarImage" .) | quote }}
            {{- with .Values.helperImage }}
            - {{ printf "--helper-image=%s" . | quote }}
            {{- end }}
            {{- if .Values.namespacedCel }}
            - --namespaced-cel
            {{- end }}
            - --tls-lifetime={{ .Values.tls.lifetime }}
            - --metrics-port={{ .Values.metrics.port }}
            - --log-level={{ .Values.logLevel }}
            - --shutdown-delay=5s
          ports:
            - {name: grpc, containerPort: 9090}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.cnpg.resources | nindent 12 }}
          securityContext:
            {{- include "podgraft.containerSecurityContext" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{- if gt (int .Values.cnpg.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podgraft.cnpg.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "podgraft.cnpg.selectorLabels" . | nindent 6 }}
{{- end }}
{{- end }}
