{{- $gateway := list . "gateway" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "metadata" $gateway | nindent 2 }}
spec:
  type: {{ .Values.gateway.serviceType }}
  # A gateway has its own cache of conversations, and its own memory of their prefixes.
  sessionAffinity: ClientIP
  selector:
    {{- include "selector" $gateway | nindent 4 }}
  ports:
    - {name: http, port: 8080}
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
{{- with .Values.gateway.ingress }}
{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "metadata" $gateway | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ .host | quote }}], secretName: {{ .tlsSecret | quote }}}]
  {{- end }}
  rules:
    - host: {{ .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "name" $gateway }}, port: {name: http}}
{{- end }}
{{- end }}
{{- if .Values.networkPolicy }}
---
# vLLM takes no key here, and its KV events hold the prompts' tokens.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "metadata" (list . "private") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "release" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [gateway]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "release" . | nindent 14 }}
    - ports: [{port: 9464}]
{{- end }}
