{{- $security := .Values.security }}
{{- $insecure := eq (toString $security.insecure) "true" }}
{{- if not (or $insecure (and $security.tlsSecret (or $security.tokensSecret $security.clientCaSecret))) }}
{{- fail "Set security.tlsSecret, and security.tokensSecret or security.clientCaSecret. To go without, on a network that you trust, set security.insecure=true." }}
{{- end }}
{{- if and $security.clientCaSecret (not $security.tlsSecret) }}
{{- fail "security.clientCaSecret needs security.tlsSecret." }}
{{- end }}
{{- if and .Values.models.url .Values.models.claim }}
{{- fail "Set models.url or models.claim, not both." }}
{{- end }}
{{- $secrets := dict "tls" $security.tlsSecret "tokens" $security.tokensSecret "client-ca" $security.clientCaSecret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "epcc.labels" (list . "planner") | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  # DNS must know a new pod before an old one goes.
  minReadySeconds: {{ .Values.drainSeconds }}
  selector:
    matchLabels: {{- include "epcc.selector" (list . "planner") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "epcc.labels" (list . "planner") | nindent 8 }}
    spec:
      {{- include "epcc.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "epcc.selector" (list . "planner") | nindent 14 }}
      containers:
        - name: planner
          {{- include "epcc.image" . | nindent 10 }}
          {{- include "epcc.confined" . | nindent 10 }}
          args:
            - serve
            - --host=0.0.0.0
            - --port=50051
            - --metrics-port=9464
            - --kubernetes={{ .Release.Namespace }}
            - --workers={{ include "epcc.workers" . }}
            - --log-level={{ .Values.logLevel }}
            {{- if or .Values.models.url .Values.models.claim }}
            - {{ printf "--models=%s" (.Values.models.url | default "/models") | quote }}
            {{- end }}
            {{- if .Values.redis.enabled }}
            - {{ printf "--redis=%s" (.Values.redis.url | default (printf "redis://%s-redis:6379/0" .Release.Name)) | quote }}
            {{- end }}
            {{- if $security.tlsSecret }}
            - --tls-cert=/etc/epcc/tls/tls.crt
            - --tls-key=/etc/epcc/tls/tls.key
            {{- end }}
            {{- if $security.clientCaSecret }}
            - --tls-client-ca=/etc/epcc/client-ca/ca.crt
            {{- end }}
            {{- if $security.tokensSecret }}
            - --tokens=/etc/epcc/tokens/tokens.toml
            {{- end }}
            {{- if $insecure }}
            - --insecure
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: EPCC_POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            {{- if or (include "epcc.ownRedis" .) (and .Values.redis.enabled .Values.redis.passwordSecret) }}
            - name: EPCC_REDIS_PASSWORD
              {{- include "epcc.redisPassword" . | nindent 14 }}
            {{- end }}
          {{- with .Values.models.credentialsSecret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9464 }
          # Kubernetes' gRPC probe cannot do TLS. The port opens only once the models are warm, so TCP says enough.
          startupProbe:
            tcpSocket: { port: grpc }
            periodSeconds: 2
            failureThreshold: {{ div .Values.startupSeconds 2 }}
          readinessProbe:
            tcpSocket: { port: grpc }
            periodSeconds: 5
          # The kernel accepts connections even for a frozen process, so this one asks for an answer.
          livenessProbe:
            httpGet: { port: metrics, path: /metrics }
            timeoutSeconds: 5
          {{- if .Values.drainSeconds }}
          lifecycle:
            preStop:
              sleep: { seconds: {{ .Values.drainSeconds }} }
          {{- end }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.models.claim }}
            - { name: models, mountPath: /models, readOnly: true }
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - { name: {{ $name }}, mountPath: /etc/epcc/{{ $name }}, readOnly: true }
            {{- end }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: { sizeLimit: 1Gi }
        {{- with .Values.models.claim }}
        - name: models
          persistentVolumeClaim: { claimName: {{ quote . }}, readOnly: true }
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: { secretName: {{ quote $secret }}, defaultMode: 288 } # 0440
        {{- end }}
        {{- end }}
