{{/* KubeRay adds suffixes to this, and allows a RayService 47 characters. */}}
{{- define "wat.name" -}}
{{- if gt (len .Release.Name) 30 }}{{ fail "The release's name may have at most 30 characters." }}{{ end -}}
{{ .Release.Name }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "wat.labels" -}}
wat.video/release: {{ (first .).Release.Name | quote }}
wat.video/component: {{ last . | quote }}
{{- end }}

{{/* Takes (list $ COMPONENT), and names an object after both. */}}
{{- define "wat.metadata" -}}
name: {{ include "wat.name" (first .) }}-{{ last . }}
labels: {{- include "wat.labels" . | nindent 2 }}
{{- end }}

{{/* Where Kafka and S3 are, as YAML: the user's own, or the trial's. */}}
{{- define "wat.kafka" -}}
{{- $name := include "wat.name" . -}}
{{- if .Values.trial.enabled -}}
{{- if or .Values.kafka.brokers .Values.s3.url }}{{ fail "trial.enabled brings its own Kafka and S3. Turn it off to use kafka.brokers and s3.url." }}{{ end -}}
brokers: {{ $name }}-kafka-bootstrap:9093
tls: true
sasl: SCRAM-SHA-512
secret: {{ $name }}-fleet
publisherSecret: {{ $name }}-cameras
caSecret: {{ $name }}-cluster-ca-cert
{{- else -}}
{{- $_ := required "Set kafka.brokers, or trial.enabled." .Values.kafka.brokers -}}
{{ toYaml .Values.kafka }}
{{- end -}}
{{- end }}

{{- define "wat.s3" -}}
{{- if .Values.trial.enabled -}}
url: http://{{ include "wat.name" . }}-minio:9000/wat
secret: {{ include "wat.name" . }}-minio
{{- else -}}
{{- $_ := required "Set s3.url, or trial.enabled." .Values.s3.url -}}
{{- $_ := required "Set s3.secret to a Secret with the keys access_key and secret_key." .Values.s3.secret -}}
{{ toYaml .Values.s3 }}
{{- end -}}
{{- end }}

{{/* Kubernetes would expand $(NAME) in a value that a user wrote. */}}
{{- define "wat.literal" -}}
{{ toString . | replace "$" "$$" | quote }}
{{- end }}
