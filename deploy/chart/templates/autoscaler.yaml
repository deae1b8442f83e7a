{{- if .Values.autoscaling.enabled }}
{{- $target := float64 .Values.autoscaling.targetLoad }}
{{- if gt (mulf $target .Values.replicas) (subf .Values.replicas 1) }}
{{- fail "autoscaling.targetLoad must be at most (replicas - 1) / replicas, or losing a replica overloads the rest." }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }} }
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: { name: epcc_load }
        target: { type: AverageValue, averageValue: {{ mulf $target 1000 | int }}m }
  behavior:
    scaleDown: # one at a time, since each removal moves robots
      policies:
        - { type: Pods, value: 1, periodSeconds: 120 }
{{- end }}
