{{- if .Values.trial.enabled }}
{{- $name := printf "%s-minio" (include "wat.name" .) }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "wat.metadata" (list . "minio") | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "wat.labels" (list . "minio") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wat.labels" (list . "minio") | nindent 8 }}
    spec:
      {{- include "wat.podSecurity" . | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: minio
          image: {{ quote .Values.trial.minioImage }}
          {{- include "wat.containerSecurity" . | nindent 10 }}
          command: [sh, -c, "mkdir -p /data/store/wat && exec minio server --certs-dir /data/certs /data/store"]
          env:
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_BROWSER, value: "off"}
            {{- include "wat.fromSecret" (list "MINIO_ROOT_USER" $name "access_key") | nindent 12 }}
            {{- include "wat.fromSecret" (list "MINIO_ROOT_PASSWORD" $name "secret_key") | nindent 12 }}
          ports:
            - {name: s3, containerPort: 9000}
          readinessProbe: {httpGet: {path: /minio/health/cluster, port: s3}}
          livenessProbe: {httpGet: {path: /minio/health/live, port: s3}, initialDelaySeconds: 30}
          resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 2Gi}}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.trial.minioStorage }}}}
---
apiVersion: v1
kind: Service
metadata: {{- include "wat.metadata" (list . "minio") | nindent 2 }}
spec:
  selector: {{- include "wat.labels" (list . "minio") | nindent 4 }}
  ports:
    - {name: s3, port: 9000, targetPort: s3}
{{- end }}
