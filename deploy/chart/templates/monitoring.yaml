{{- if .Values.monitoring.enabled }}
{{- $labels := include "epcc.labels" (list . "monitoring") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge dict .Values.monitoring.labels $labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "epcc.selector" (list . "planner") | nindent 6 }}
  endpoints:
    - port: metrics
      interval: 15s
      relabelings: # the alerts and the dashboard expect this job, whatever the release is called
        - { action: replace, targetLabel: job, replacement: epcc }
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ merge dict .Values.monitoring.labels $labels | toJson }}
spec: {{- .Files.Get "files/alerts.yml" | fromYaml | toYaml | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ merge dict .Values.monitoring.dashboardLabels $labels | toJson }}
data:
  epcc.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
