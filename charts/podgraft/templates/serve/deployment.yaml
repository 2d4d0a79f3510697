{{- if .Values.serve.enabled }}
{{- if and .Values.webhook.hostNetwork (eq (int .Values.webhook.port) 10250) }}
{{- fail "with webhook.hostNetwork, set webhook.port to one that is free on the nodes: 10250 is the kubelet's" }}
{{- end }}
{{- $name := include "podgraft.fullname" . }}
{{- $selector := include "podgraft.selectorLabels" (dict "root" . "component" "serve") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  strategy:
    {{- if .Values.webhook.hostNetwork }}
    # A node has room for one replica only, and there may be no spare node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (fromYaml $selector) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {{- include "podgraft.podSecurityContext" . | nindent 8 }}
      enableServiceLinks: false
      {{- if .Values.webhook.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      {{- end }}
      containers:
        - name: podgraft
          image: {{ include "podgraft.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --name={{ $name }}
            - --owner={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --port={{ .Values.webhook.port }}
            - --metrics-port={{ .Values.metrics.port }}
            - --webhook-timeout={{ .Values.webhook.timeoutSeconds }}
            - --drain={{ .Values.webhook.drainSeconds }}s
            - --lease-duration={{ .Values.leaseSeconds }}
            - --max-rollouts={{ .Values.maxRollouts }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.excludedNamespaces | default (list "") }}
            - --exclude-namespace={{ . }}
            {{- end }}
            {{- with .Values.helperImage }}
            - {{ printf "--helper-image=%s" . | quote }}
            {{- end }}
            {{- if .Values.evictStuckPods }}
            - --evict-stuck-pods
            {{- end }}
            {{- if .Values.readSecrets }}
            - --read-secrets
            {{- end }}
            {{- if .Values.namespacedCel }}
            - --namespaced-cel
            {{- end }}
            {{- if .Values.allowUnknownFields }}
            - --allow-unknown-fields
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --tls-ca=/tls/ca.crt
            {{- else }}
            - --tls-lifetime={{ .Values.tls.lifetime }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: webhook, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "podgraft.containerSecurityContext" . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- with .Values.tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "podgraft.labels" . | nindent 4 }}
    app.kubernetes.io/component: serve
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podgraft.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
