{{- if include "epcc.ownRedis" . }}
{{- $name := printf "%s-redis" .Release.Name }}
{{- if not .Values.redis.passwordSecret }}
{{- $earlier := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "epcc.labels" (list . "redis") | nindent 4 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $earlier | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "epcc.labels" (list . "redis") | nindent 4 }}
spec:
  selector: {{- include "epcc.selector" (list . "redis") | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
# One pod and no disk: it is only a cache, and planning goes on without it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "epcc.labels" (list . "redis") | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "epcc.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "epcc.labels" (list . "redis") | nindent 8 }}
    spec:
      {{- include "epcc.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          {{- include "epcc.confined" . | nindent 10 }}
          command: [redis-server]
          args:
            - --requirepass
            - $(PASSWORD)
            - --save
            - ""
            - --maxmemory
            - {{ quote .Values.redis.maxMemory }}
            - --maxmemory-policy
            - allkeys-lru
          env:
            - name: PASSWORD
              {{- include "epcc.redisPassword" . | nindent 14 }}
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe:
            tcpSocket: { port: redis }
          resources: {{ toJson .Values.redis.resources }}
{{- end }}
