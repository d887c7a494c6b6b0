{{- $kafka := include "wat.kafka" . | fromYaml }}
{{- $seen := dict }}
{{- range $camera := .Values.cameras }}
{{- if hasKey $seen .name }}{{ fail (printf "cameras has the name %q twice." .name) }}{{ end }}
{{- if eq (empty .url) (empty .urlSecret) }}{{ fail (printf "cameras: give %q either url or urlSecret." .name) }}{{ end }}
{{- if regexMatch "(?i)@|(pass|pwd|token|key|secret|auth)[a-z_]*=" (.url | default "") }}
{{- fail (printf "cameras: the url of %q seems to hold a password. Use secret or urlSecret." .name) }}
{{- end }}
{{- /* The schema's own message would repeat the URL. */}}
{{- if and .url (not (regexMatch "^(rtsps?|https?)://\\S+$" .url)) }}{{ fail (printf "cameras: the url of %q is not an rtsp or http URL." .name) }}{{ end }}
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
          {{- $source := .url | default "" | replace "$" "$$" | default "$(CAMERA_URL)" }}
          command: [wat, publish, "--", {{ printf "%s=%s" (replace "$" "$$" .name) $source | toJson }}]
          env:
            {{- with .urlSecret }}
            {{- include "wat.fromSecret" (list "CAMERA_URL" . "url") | nindent 12 }}
            {{- end }}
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
