{{- if .Values.networkPolicy.enabled }}
{{- $release := quote .Release.Name }}
{{- $rules := .Values.networkPolicy }}
# Nothing comes in to any pod of the release, but what the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wat.metadata" (list . "closed") | nindent 2 }}
spec:
  podSelector: {matchLabels: {wat.video/release: {{ $release }}}}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wat.metadata" (list . "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "wat.labels" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7350}]
    {{- if .Values.monitoring.enabled }}
    - ports: [{port: 9464}]
      from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote $rules.monitoringNamespace }}}}
    {{- end }}
{{- range list "fleet" "job" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wat.metadata" (list $ .) | nindent 2 }}
spec:
  podSelector: {matchLabels: {wat.video/release: {{ $release }}, wat.video/ray: {{ . }}}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {wat.video/release: {{ $release }}, wat.video/ray: {{ . }}}}
    - ports: [{port: 8265}, {port: 8000}]
      from:
        - podSelector: {matchLabels: {app.kubernetes.io/component: kuberay-operator}}
          {{- with $rules.operatorNamespace }}
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "wat.metadata" (list . "backing") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {wat.video/release: {{ $release }}}
    matchExpressions: [{key: wat.video/component, operator: In, values: [minio, vllm]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {wat.video/release: {{ $release }}}
            matchExpressions: [{key: wat.video/ray, operator: Exists}]
{{- end }}
