{{- range $name, $job := .Values.jobs }}
{{- $_ := required "A job reads and writes /data, so set dataClaim." $.Values.dataClaim }}
{{- $kind := $job.gpu | default false | ternary "gpu" "cpu" }}
{{- /* The entry point takes one core of a worker's pod. */}}
{{- $cpus := sub (get $.Values.workers $kind).cpus 1 }}
{{- if not $cpus }}{{ fail (printf "A job needs workers.%s.cpus of 2 or more." $kind) }}{{ end }}
{{- $environment := printf "- {name: WAT_MODEL_CPUS, value: \"%d\"}\n%s" $cpus (include "wat.jobEnvironment" $) }}
{{- $pod := dict "root" $ "component" "job" "environment" $environment }}
{{- $workers := $job.workers | default 1 }}
{{- /* Ray gives the entry point to a shell. */}}
{{- $words := list }}
{{- range $job.command }}{{ $words = append $words (printf "'%s'" (toString . | replace "'" "'\\''")) }}{{ end }}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: {{ include "wat.name" $ }}-{{ $name }}
  labels: {{- include "wat.labels" (list $ "job") | nindent 4 }}
spec:
  entrypoint: {{ join " " $words | toJson }}
  entrypointNumCpus: 1 # So that it runs on a worker, which has the memory for a model.
  submissionMode: HTTPMode
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    {{- include "wat.rayCluster" (merge (dict "kind" "head") $pod) | nindent 4 }}
    workerGroupSpecs:
      - groupName: {{ $kind }}
        replicas: {{ $workers }}
        minReplicas: {{ $workers }}
        maxReplicas: {{ $workers }}
        rayStartParams: {num-cpus: {{ (get $.Values.workers $kind).cpus | quote }}}
        template: {{- include "wat.rayPod" (merge (dict "kind" $kind) $pod) | nindent 10 }}
{{- end }}
