{{- if .Values.vllm.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "wat.metadata" (list . "vllm") | nindent 2 }}
spec:
  replicas: {{ .Values.vllm.replicas }}
  selector:
    matchLabels: {{- include "wat.labels" (list . "vllm") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wat.labels" (list . "vllm") | nindent 8 }}
    spec:
      {{- include "wat.podSecurity" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120
      nodeSelector: {{ toJson .Values.workers.gpu.nodeSelector }}
      tolerations: {{ toJson .Values.workers.gpu.tolerations }}
      containers:
        - name: vllm
          image: {{ quote .Values.vllm.image }}
          {{- include "wat.containerSecurity" . | nindent 10 }}
          command: [vllm, serve, {{ include "wat.literal" .Values.vllm.model }}]
          args:
            - --tensor-parallel-size={{ .Values.vllm.gpus }}
            {{- range .Values.vllm.arguments }}
            - {{ include "wat.literal" . }}
            {{- end }}
          env:
            - {name: HOME, value: /tmp}
            - {name: USER, value: wat} # Its image has no user of this id.
            - {name: HF_HOME, value: /models}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            {{- include "wat.fromSecret" (list "VLLM_API_KEY" (printf "%s-vllm" .Release.Name) "key") | nindent 12 }}
            {{- with .Values.models.hubSecret }}
            {{- include "wat.fromSecret" (list "HF_TOKEN" . "token") | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 10, failureThreshold: 180}
          readinessProbe: {httpGet: {path: /health, port: http}}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          lifecycle: {preStop: {sleep: {seconds: 30}}}
          resources:
            requests: {cpu: {{ .Values.workers.gpu.cpus }}, memory: {{ .Values.workers.gpu.memory }}}
            limits: {memory: {{ .Values.workers.gpu.memory }}, nvidia.com/gpu: {{ .Values.vllm.gpus }}}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: models, mountPath: /models}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: {{ .Values.workers.gpu.sharedMemory }}}}
        {{- include "wat.modelsVolume" . | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "wat.metadata" (list . "vllm") | nindent 2 }}
spec:
  selector: {{- include "wat.labels" (list . "vllm") | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "wat.metadata" (list . "vllm") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "wat.labels" (list . "vllm") | nindent 6 }}
{{- end }}
