{{- /* Each is made once. An upgrade finds it in the cluster, and an uninstall leaves it there. */}}
{{- $made := dict }}
{{- if not .Values.gateway.tokenSecret }}
{{- $_ := set $made "admin" (dict "token" (printf "wat_%s" (randAlphaNum 43))) }}
{{- end }}
{{- if not .Values.gateway.tlsSecret }}
{{- $service := printf "%s-gateway" .Release.Name }}
{{- $names := concat (list "localhost" $service (printf "%s.%s" $service .Release.Namespace) (printf "%s.%s.svc" $service .Release.Namespace)) .Values.gateway.tlsNames }}
{{- $authority := genCA (printf "%s-authority" $service) 3650 }}
{{- $pair := genSignedCert $service (list "127.0.0.1") $names 3650 $authority }}
{{- $_ := set $made "tls" (dict "tls.crt" $pair.Cert "tls.key" $pair.Key "ca.crt" $authority.Cert) }}
{{- end }}
{{- if .Values.trial.enabled }}
{{- $_ := set $made "minio" (dict "access_key" (randAlphaNum 20) "secret_key" (randAlphaNum 40)) }}
{{- end }}
{{- if .Values.vllm.enabled }}
{{- $_ := set $made "vllm" (dict "key" (randAlphaNum 40)) }}
{{- end }}
{{- range $component, $fresh := $made }}
{{- $kept := (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $.Release.Name $component)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "wat.metadata" (list $ $component) | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
data:
  {{- range $key, $value := $fresh }}
  {{ $key }}: {{ get $kept $key | default (b64enc $value) }}
  {{- end }}
{{- end }}
