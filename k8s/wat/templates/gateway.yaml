# During an upgrade it leads to the gateways of both Ray clusters, each of which can answer about every stream.
apiVersion: v1
kind: Service
metadata: {{- include "wat.metadata" (list . "gateway") | nindent 2 }}
spec:
  type: {{ .Values.gateway.serviceType }}
  selector: {{- include "wat.labels" (list . "gateway") | nindent 4 }}
  ports:
    - {name: grpc, port: 7350, targetPort: grpc}
{{- with .Values.ingress }}{{ if .enabled }}
{{- $host := required "Set ingress.host." .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "wat.metadata" (list $ "gateway") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  ingressClassName: {{ quote .className }}
  tls:
    - hosts: [{{ quote $host }}]
      secretName: {{ required "Set ingress.tlsSecret, since calls carry tokens." .tlsSecret | quote }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ $.Release.Name }}-gateway, port: {name: grpc}}}
{{- end }}{{ end }}
