{{- $environment := include "wat.fleetEnvironment" . -}}
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: {{ include "wat.name" . }}
  labels: {{- include "wat.labels" (list . "fleet") | nindent 4 }}
spec:
  serveConfigV2: | {{- include "wat.serveConfig" . | nindent 4 }}
  rayClusterConfig:
    {{- include "wat.rayCluster" (dict "root" . "component" "head" "kind" "head" "environment" $environment) | nindent 4 }}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      {{- include "wat.containerSecurity" . | nindent 6 }}
    workerGroupSpecs:
      - groupName: gateway
        minReplicas: {{ .Values.gateway.replicas }}
        maxReplicas: {{ add1 .Values.gateway.replicas }}
        rayStartParams: {num-cpus: "0", num-gpus: "0", resources: '"{\"gateway\": 1}"'}
        template: {{- include "wat.rayPod" (dict "root" . "component" "gateway" "kind" "gateway" "environment" $environment) | nindent 10 }}
      {{- range $kind, $group := .Values.workers }}
      {{- if gt (int $group.minPods) (int $group.maxPods) }}{{ fail (printf "workers.%s.minPods is more than its maxPods." $kind) }}{{ end }}
      {{- if and $group.maxPods (gt (int $.Values.modelCpus) (int $group.cpus)) }}{{ fail (printf "modelCpus is more than workers.%s.cpus." $kind) }}{{ end }}
      - groupName: {{ $kind }}
        minReplicas: {{ $group.minPods }}
        maxReplicas: {{ $group.maxPods }}
        rayStartParams: {num-cpus: {{ quote $group.cpus }}}
        template: {{- include "wat.rayPod" (dict "root" $ "component" "worker" "kind" $kind "environment" $environment) | nindent 10 }}
      {{- end }}
{{- range list "gateway" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "wat.metadata" (list $ .) | nindent 2 }}
spec:
  # A Ray cluster tells Kubernetes no size, so a budget here can only be a least number.
  minAvailable: {{ eq . "gateway" | ternary (sub $.Values.gateway.replicas 1) (max 0 (sub (add $.Values.workers.cpu.minPods $.Values.workers.gpu.minPods) 1)) }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "wat.labels" (list $ .) | nindent 6 }}
{{- end }}
