{{- range $name, $spec := .Values.tasks }}
---
apiVersion: epcc.internal/v1alpha1
kind: PlanningTask
metadata:
  name: {{ quote $name }}
  labels: {{- include "epcc.labels" (list $ "task") | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
