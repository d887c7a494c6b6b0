{{- define "wat.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false # A release called wat would get variables that look like WAT's settings.
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "wat.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes (list VARIABLE SECRET KEY). */}}
{{- define "wat.fromSecret" -}}
- name: {{ index . 0 }}
  valueFrom: {secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}}}
{{- end }}

{{/* Takes (list $ SECRET). A Strimzi user is named after its Secret. */}}
{{- define "wat.kafkaEnvironment" -}}
{{- $root := first . }}{{ $kafka := include "wat.kafka" $root | fromYaml -}}
- {name: WAT_KAFKA, value: {{ quote $kafka.brokers }}}
- {name: WAT_KAFKA_TOPIC, value: {{ quote $root.Values.kafka.topic }}}
- {name: WAT_KAFKA_TLS, value: {{ quote $kafka.tls }}}
{{- with last . }}
- {name: WAT_KAFKA_SASL, value: {{ $kafka.sasl }}}
{{- if $root.Values.trial.enabled }}
- {name: WAT_KAFKA_USERNAME, value: {{ quote . }}}
{{- else }}
{{ include "wat.fromSecret" (list "WAT_KAFKA_USERNAME" . "username") }}
{{- end }}
{{ include "wat.fromSecret" (list "WAT_KAFKA_PASSWORD" . "password") }}
{{- end }}
{{- if $kafka.caSecret }}
- {name: WAT_KAFKA_CA, value: /etc/wat/kafka/ca.crt}
{{- end }}
{{- end }}

{{/* What both the fleet and the jobs need. */}}
{{- define "wat.modelEnvironment" -}}
{{- $s3 := include "wat.s3" . | fromYaml -}}
- {name: WAT_S3_URL, value: {{ include "wat.literal" $s3.url }}}
- {name: WAT_S3_REGION, value: {{ quote .Values.s3.region }}}
{{ include "wat.fromSecret" (list "WAT_S3_ACCESS_KEY" $s3.secret "access_key") }}
{{ include "wat.fromSecret" (list "WAT_S3_SECRET_KEY" $s3.secret "secret_key") }}
{{- if $s3.caSecret }}
- {name: WAT_S3_CA, value: /etc/wat/s3/ca.crt}
{{- end }}
{{- with .Values.models.hubSecret }}
{{ include "wat.fromSecret" (list "HF_TOKEN" . "token") }}
{{- end }}
{{- end }}

{{- define "wat.fleetEnvironment" -}}
{{ include "wat.kafkaEnvironment" (list . (include "wat.kafka" . | fromYaml).secret) }}
{{ include "wat.modelEnvironment" . }}
{{ include "wat.fromSecret" (list "WAT_ADMIN_TOKEN" (.Values.gateway.tokenSecret | default (printf "%s-admin" .Release.Name)) "token") }}
{{- if .Values.vllm.enabled }}
{{ include "wat.fromSecret" (list "WAT_API_KEY" (printf "%s-vllm" .Release.Name) "key") }}
{{- end }}
{{- end }}

{{- define "wat.jobEnvironment" -}}
- {name: WAT_RAY_ADDRESS, value: auto}
- {name: WAT_DATA_DIR, value: /tmp/wat}
{{ include "wat.modelEnvironment" . }}
{{- range $name, $value := .Values.settings }}
- {name: WAT_{{ upper $name }}, value: {{ include "wat.literal" (kindIs "string" $value | ternary $value (toJson $value)) }}}
{{- end }}
{{- end }}

{{- define "wat.modelsVolume" -}}
- name: models
  {{- with .Values.models.claim }}
  persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- else }}
  emptyDir: {}
  {{- end }}
{{- end }}

{{/*
The template of any Ray pod. Takes a dict: root, component, kind (head, gateway, cpu or gpu) and environment.
*/}}
{{- define "wat.rayPod" -}}
{{- $values := .root.Values }}{{ $group := get $values.workers .kind | default dict }}
{{- $secrets := dict "kafka" (include "wat.kafka" .root | fromYaml).caSecret "s3" (include "wat.s3" .root | fromYaml).caSecret }}
{{- if eq .kind "gateway" }}
{{- $_ := set $secrets "tls" ($values.gateway.tlsSecret | default (printf "%s-tls" .root.Release.Name)) }}
{{- end -}}
metadata:
  labels:
    {{- include "wat.labels" (list .root .component) | nindent 4 }}
    wat.video/ray: {{ eq .component "job" | ternary "job" "fleet" }}
spec:
  {{- include "wat.podSecurity" .root | nindent 2 }}
  automountServiceAccountToken: {{ eq .component "head" }} # For the autoscaler.
  terminationGracePeriodSeconds: 120
  nodeSelector: {{ $group.nodeSelector | default dict | toJson }}
  tolerations: {{ $group.tolerations | default list | toJson }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "wat.labels" (list .root .component) | nindent 10 }}
  containers:
    - name: ray
      image: {{ eq .kind "gpu" | ternary $values.image.cuda $values.image.cpu | quote }}
      {{- include "wat.containerSecurity" . | nindent 6 }}
      env: {{- .environment | nindent 8 }}
      {{- if $group }}
      resources:
        requests: {cpu: {{ $group.cpus }}, memory: {{ $group.memory }}}
        limits:
          memory: {{ $group.memory }}
          {{- if eq .kind "gpu" }}
          nvidia.com/gpu: 1
          {{- end }}
      {{- else }}
      resources: {{ (get $values .kind).resources | toJson }}
      {{- end }}
      {{- $health := eq .kind "head" | ternary "{path: /api/gcs_healthz, port: 8265}" "{path: /api/local_raylet_healthz, port: 52365}" }}
      startupProbe: {httpGet: {{ $health }}, periodSeconds: 2, failureThreshold: 300}
      livenessProbe: {httpGet: {{ $health }}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 12}
      {{- if eq .kind "gateway" }}
      ports:
        - {name: grpc, containerPort: 7350}
        - {name: wat-metrics, containerPort: 9464}
      # The port opens once Kafka, S3 and the models have answered, and closes when the gateway starts to stop.
      readinessProbe: {tcpSocket: {port: grpc}, periodSeconds: 2, failureThreshold: 2}
      {{- else }}
      readinessProbe: {httpGet: {{ $health }}, periodSeconds: 5, timeoutSeconds: 5}
      {{- end }}
      {{- if ne .component "job" }}
      lifecycle:
        preStop:
          # Ray would kill its replicas outright. Gateways go first, and the head last.
          {{- if eq .kind "head" }}
          sleep: {seconds: 60}
          {{- else }}
          exec:
            command:
              - sh
              - -c
              - sleep {{ eq .kind "gateway" | ternary 5 15 }}; pkill -f '^ray::ServeReplica' && pidwait -f '^ray::ServeReplica'; true
          {{- end }}
      {{- end }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        - {name: shared-memory, mountPath: /dev/shm}
        - {name: models, mountPath: /models}
        {{- if $values.dataClaim }}
        - {name: data, mountPath: /data}
        {{- end }}
        {{- range $name, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $name }}, mountPath: /etc/wat/{{ $name }}, readOnly: true}
        {{- end }}{{ end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: {{ $group.sharedMemory | default "1Gi" }}}}
    {{- include "wat.modelsVolume" .root | nindent 4 }}
    {{- with $values.dataClaim }}
    - {name: data, persistentVolumeClaim: {claimName: {{ quote . }}}}
    {{- end }}
    {{- range $name, $secret := $secrets }}{{ if $secret }}
    - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
    {{- end }}{{ end }}
{{- end }}

{{/* What every Ray cluster here has. Takes the dict of wat.rayPod, for its head. */}}
{{- define "wat.rayCluster" -}}
rayVersion: 2.61.0
authOptions: {mode: token}
headGroupSpec:
  rayStartParams: {num-cpus: "0", num-gpus: "0"}
  template: {{- include "wat.rayPod" . | nindent 4 }}
{{- end }}
