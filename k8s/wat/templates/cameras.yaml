{{- $kafka := include "wat.kafka" . | fromYaml }}
{{- $seen := dict }}
{{- range $camera := .Values.cameras }}
{{- if hasKey $seen .name }}{{ fail (printf "cameras has the name %q twice." .name) }}{{ end }}
{{- if regexMatch "^[a-z]+://[^/]*@" .url }}{{ fail (printf "cameras: the url of %q holds a password. Put that in a Secret." .name) }}{{ end }}
{{- $_ := set $seen .name true }}
{{- /* A stream's name can be any text, and an object's cannot. */}}
{{- $id := printf "camera-%s" (sha256sum .name | trunc 12) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "wat.metadata" (list $ $id) | nindent 2 }}
  annotations: {wat.video/stream: {{ toJson .name }}}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two would publish every frame twice.
  selector:
    matchLabels: {{- include "wat.labels" (list $ $id) | nindent 6 }}
  template:
    metadata:
      labels: {{- include "wat.labels" (list $ $id) | nindent 8 }}
    spec:
      {{- include "wat.podSecurity" $ | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: publish
          image: {{ quote $.Values.image.cpu }}
          {{- include "wat.containerSecurity" $ | nindent 10 }}
          command: [wat, publish, "--", {{ include "wat.literal" (printf "%s=%s" .name .url) }}]
          env:
            {{- include "wat.kafkaEnvironment" (list $ ($kafka.publisherSecret | default $kafka.secret)) | nindent 12 }}
            {{- with .ignore | default $.Values.settings.ignore }}
            - {name: WAT_IGNORE, value: {{ toJson . | quote }}}
            {{- end }}
            {{- with .secret }}
            {{- include "wat.fromSecret" (list "WAT_CAMERA_USERNAME" . "username") | nindent 12 }}
            {{- include "wat.fromSecret" (list "WAT_CAMERA_PASSWORD" . "password") | nindent 12 }}
            {{- end }}
          resources: {requests: {cpu: 200m, memory: 256Mi}, limits: {memory: 1Gi}}
          {{- if $kafka.caSecret }}
          volumeMounts:
            - {name: kafka, mountPath: /etc/wat/kafka, readOnly: true}
      volumes:
        - {name: kafka, secret: {secretName: {{ quote $kafka.caSecret }}}}
          {{- end }}
{{- end }}
