{{/* Counts are kept out of the arguments, so that changing one restarts no replica. */}}
{{- define "wat.serveConfig" -}}
{{- $values := .Values }}
{{- $arguments := dict
  "listen" "0.0.0.0:7350" "metrics_listen" "0.0.0.0:9464"
  "tls_cert" "/etc/wat/tls/tls.crt" "tls_key" "/etc/wat/tls/tls.key"
  "kafka_partitions" $values.kafka.partitions "model_cpus" $values.modelCpus
  "retrievers" $values.retrievers.replicas
  "keeper_gpus" $values.keepers.gpus "retriever_gpus" $values.retrievers.gpus
  "encoder_gpus" $values.encoders.gpus "reasoner_gpus" $values.reasoners.gpus }}
{{- if $values.vllm.enabled }}
{{- $_ := set $arguments "api_url" (printf "http://%s-vllm:8000/v1" .Release.Name) }}
{{- $_ := set $arguments "model" $values.vllm.model }}
{{- $_ := set $arguments "reasoner_gpus" 0 }}
{{- end }}
{{- /* A replica with no room would wait for ever. */}}
{{- $cpu := $values.workers.cpu }}{{ $gpu := $values.workers.gpu }}{{ $cpus := 0 }}{{ $gpus := 0.0 }}
{{- range list "keeper" "retriever" "encoder" "reasoner" }}
{{- $service := get $values (printf "%ss" .) }}{{ $most := max $service.replicas ($service.maxReplicas | default 0) }}
{{- $cpus = add $cpus (mul $most (hasKey $service "maxReplicas" | ternary $values.modelCpus 1)) }}
{{- $gpus = addf $gpus (mulf $most (get $arguments (printf "%s_gpus" .))) }}
{{- if gt $gpus (float64 $gpu.maxPods) }}
{{- fail (printf "With %ss.gpus, the replicas need %v GPUs. Raise workers.gpu.maxPods." . $gpus) }}
{{- end }}
{{- end }}
{{- if gt $cpus (add (mul $cpu.maxPods $cpu.cpus) (mul $gpu.maxPods $gpu.cpus)) }}
{{- fail (printf "The replicas need %d cores. Raise workers.cpu.maxPods." $cpus) }}
{{- end }}
{{- if gt (int $values.keepers.replicas) (int $values.kafka.partitions) }}
{{- fail "keepers.replicas is more than kafka.partitions, so some would hold nothing." }}
{{- end -}}
proxy_location: HeadOnly # KubeRay asks it whether the cluster is ready.
applications:
  - name: wat
    import_path: wat_services.fleet.application:build
    args: {{ merge dict $values.settings | mergeOverwrite $arguments | toJson }}
    deployments:
      - name: Gateway
        num_replicas: {{ $values.gateway.replicas }}
        ray_actor_options: {num_cpus: 0, resources: {gateway: 1}}
      - name: Keeper
        num_replicas: {{ $values.keepers.replicas }}
      {{- range $key, $name := dict "encoders" "Encoder" "reasoners" "Reasoner" }}
      {{- $service := get $values $key }}
      - name: {{ $name }}
        autoscaling_config:
          min_replicas: {{ $service.replicas }}
          max_replicas: {{ max $service.replicas $service.maxReplicas }}
          target_ongoing_requests: 2
          upscale_delay_s: {{ $values.autoscaling.upDelaySeconds }}
          downscale_delay_s: {{ $values.autoscaling.downDelaySeconds }}
      {{- end }}
{{- end }}
