{{- if .Values.training.enabled }}
{{- $training := .Values.training }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-train-{{ required "Training needs training.bundle, a name for what it makes." $training.bundle }}
  labels: {{- include "epcc.labels" (list . "training") | nindent 4 }}
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- include "epcc.selector" (list . "training") | nindent 8 }}
    spec:
      {{- include "epcc.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      containers:
        - name: training
          {{- include "epcc.image" . | nindent 10 }}
          {{- include "epcc.confined" . | nindent 10 }}
          args:
            - train
            - {{ printf "/data/%s" $training.taskFile | quote }}
            - {{ printf "--demos=/data/%s" $training.demos | quote }}
            - {{ printf "--play=/data/%s" $training.play | quote }}
            - --out=/models/{{ $training.bundle }}
            {{- range $training.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $training.resources }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: shared-memory, mountPath: /dev/shm }
            - { name: data, mountPath: /data, readOnly: true }
            - { name: models, mountPath: /models }
      volumes:
        - name: tmp
          emptyDir: {}
        # Training hands tensors to a second process through it, and a container's own is small.
        - name: shared-memory
          emptyDir: { medium: Memory }
        - name: data
          persistentVolumeClaim:
            claimName: {{ required "Training needs training.dataClaim." $training.dataClaim | quote }}
            readOnly: true
        - name: models
          persistentVolumeClaim:
            claimName: {{ required "Training needs models.claim, to write the bundle to." .Values.models.claim | quote }}
{{- end }}
