{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "epcc.selector" (list . "planner") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with no peers would admit everyone, so it is left out.
  ingress:
    {{- with .Values.networkPolicy.robots }}
    - from: {{ toJson . }}
      ports: [{ port: 50051 }]
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - from: {{ toJson . }}
      ports: [{ port: 9464 }]
    {{- end }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- if include "epcc.ownRedis" . }}
    - to:
        - podSelector:
            matchLabels: {{- include "epcc.selector" (list . "redis") | nindent 14 }}
      ports: [{ port: 6379 }]
    {{- end }}
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- end }}
{{- if include "epcc.ownRedis" . }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-redis
  labels: {{- include "epcc.labels" (list . "redis") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "epcc.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "epcc.selector" (list . "planner") | nindent 14 }}
      ports: [{ port: 6379 }]
{{- end }}
---
# Present even with no Job in the release, for those that are rendered and applied by themselves.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-training
  labels: {{- include "epcc.labels" (list . "training") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "epcc.selector" (list . "training") | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- end }}
