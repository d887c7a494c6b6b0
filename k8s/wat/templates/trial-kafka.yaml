{{- if .Values.trial.enabled }}
{{- $name := include "wat.name" . }}{{ $topic := .Values.kafka.topic }}
{{- $security := include "wat.containerSecurity" . | fromYaml }}
{{- $_ := unset $security.securityContext "readOnlyRootFilesystem" }}
{{- $pod := dict "securityContext" (dict "runAsNonRoot" true "runAsUser" 1001 "fsGroup" 1001 "seccompProfile" (dict "type" "RuntimeDefault")) }}
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: {{ $name }}
spec:
  kafka:
    version: {{ .Values.trial.kafkaVersion }}
    listeners:
      - name: tls
        port: 9093
        type: internal
        tls: true
        authentication: {type: scram-sha-512}
        networkPolicyPeers:
          - podSelector: {matchLabels: {wat.video/release: {{ quote $name }}}}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      offsets.topic.replication.factor: 1
      transaction.state.log.replication.factor: 1
      transaction.state.log.min.isr: 1
    template: {pod: {{ toJson $pod }}, kafkaContainer: {{ toJson $security }}}
  entityOperator:
    topicOperator: {}
    userOperator: {}
    template:
      pod: {{ toJson $pod }}
      topicOperatorContainer: {{ toJson $security }}
      userOperatorContainer: {{ toJson $security }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: {{ $name }}-broker
  labels: {strimzi.io/cluster: {{ quote $name }}}
spec:
  replicas: 1
  roles: [controller, broker]
  storage: {type: persistent-claim, size: {{ .Values.trial.kafkaStorage }}, deleteClaim: false}
  resources: {requests: {cpu: 500m, memory: 2Gi}, limits: {memory: 2Gi}}
{{- range $suffix, $partitions := dict "frames" .Values.kafka.partitions "dead" 1 }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: {{ $name }}-{{ $suffix }}
  labels: {strimzi.io/cluster: {{ quote $name }}}
spec:
  topicName: {{ eq $suffix "dead" | ternary (printf "%s.dead" $topic) $topic | quote }}
  partitions: {{ $partitions }}
  replicas: 1
  config:
    cleanup.policy: delete
    message.timestamp.type: LogAppendTime
    max.message.bytes: "8519680"
    retention.ms: "86400000"
    retention.bytes: "5000000000"
    segment.ms: "3600000"
    segment.bytes: "625000000"
{{- end }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: {{ $name }}-fleet
  labels: {strimzi.io/cluster: {{ quote $name }}}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: {{ quote $topic }}, patternType: prefix}
        operations: [Read, Write, Describe, DescribeConfigs]
      - resource: {type: group, name: {{ printf "%s.keepers" $topic | quote }}}
        operations: [Read]
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: {{ $name }}-cameras
  labels: {strimzi.io/cluster: {{ quote $name }}}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: {{ quote $topic }}}
        operations: [Write, Describe]
{{- end }}
