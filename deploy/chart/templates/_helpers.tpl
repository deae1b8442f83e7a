{{/* These two take a list: the root context and a component. */}}
{{- define "epcc.selector" -}}
app.kubernetes.io/name: epcc
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "epcc.labels" -}}
{{ include "epcc.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "epcc.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "epcc.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "epcc.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Rounded down: the server counts a whole core for each worker when it admits robots. */}}
{{- define "epcc.workers" -}}
{{- $limit := dig "limits" "cpu" "" .Values.resources | required "Set resources.limits.cpu: it gives the number of workers." | toString }}
{{- $cores := divf (trimSuffix "m" $limit) (ternary 1000 1 (hasSuffix "m" $limit)) }}
{{- if lt $cores 1.0 }}
{{- fail "resources.limits.cpu must be at least 1, or the server would admit more robots than it can plan for." }}
{{- end }}
{{- floor $cores | int }}
{{- end }}

{{- define "epcc.ownRedis" -}}
{{- if and .Values.redis.enabled (not .Values.redis.url) }}true{{ end }}
{{- end }}

{{- define "epcc.redisPassword" -}}
valueFrom:
  secretKeyRef:
    name: {{ .Values.redis.passwordSecret | default (printf "%s-redis" .Release.Name) | quote }}
    key: password
{{- end }}
