apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
rules:
  - { apiGroups: [epcc.internal], resources: [planningtasks], verbs: [list, watch] }
  - { apiGroups: [epcc.internal], resources: [planningtasks/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }} }
