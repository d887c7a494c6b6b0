{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "wat.labels" (list . "monitoring") | fromYaml) .Values.monitoring.labels }}
{{- $own := printf "{namespace=%q, job=\"%s/%s\"}" .Release.Namespace .Release.Namespace .Release.Name }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: {{ quote .Release.Name }}, labels: {{ toJson $labels }}}
spec:
  selector:
    matchLabels: {{- include "wat.labels" (list . "gateway") | nindent 6 }}
  podMetricsEndpoints:
    - {port: wat-metrics, interval: 30s, scrapeTimeout: 25s}
---
# Every gateway reports on every stream, hence max.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ quote .Release.Name }}, labels: {{ toJson $labels }}}
spec:
  groups:
    - name: wat
      rules:
        - alert: WatLagging
          expr: {{ printf "max(wat_lag_seconds%s) > %d" $own (int .Values.monitoring.lagSeconds) | quote }}
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "Frames wait {{ "{{ $value | humanizeDuration }}" }} to be watched. Add encoders or keepers."}
        - alert: WatCameraStalled
          expr: {{ printf "max by (stream) (wat_stalled%s) > 0" $own | quote }}
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "No frames come from {{ "{{ $labels.stream }}" }}."}
        - alert: WatCheckpointsFailing
          expr: {{ printf "max(wat_checkpoints_failing%s) > 0" $own | quote }}
          for: 5m
          labels: {severity: critical}
          annotations: {summary: Memory cannot be stored. Frames will be lost once Kafka drops them.}
        - alert: WatDown
          expr: {{ printf "absent(wat_checkpoints_failing%s)" $own | quote }}
          for: 10m
          labels: {severity: critical}
          annotations: {summary: No gateway reports.}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data:
  wat.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
