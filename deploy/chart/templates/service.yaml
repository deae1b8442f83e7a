apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
spec:
  # Headless, so that robots see every replica's address and choose among them.
  clusterIP: None
  selector: {{- include "epcc.selector" (list . "planner") | nindent 4 }}
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
    - { name: metrics, port: 9464, targetPort: metrics }
