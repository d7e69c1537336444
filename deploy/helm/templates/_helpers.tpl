{{/* Templates that take a list get the chart's root, then a part's key in the values. */}}

{{- define "prefix" -}}
{{ .Release.Name | replace "." "-" | trunc 38 | trimSuffix "-" }}
{{- end }}

{{- define "name" -}}
{{ include "prefix" (first .) }}-{{ last . | replace "_" "-" }}
{{- end }}

{{- define "release" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "selector" -}}
{{ include "release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "metadata" -}}
name: {{ include "name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "image" -}}
{{- $root := first . -}}
{{ $root.Values.images.registry }}/agentmem-kv-{{ last . }}:{{ $root.Values.images.tag | default $root.Chart.AppVersion }}
{{- end }}

{{- define "secretName" -}}
{{ .Values.secrets.existing | default (include "name" (list . "secrets")) }}
{{- end }}

{{- define "secretKey" -}}
valueFrom:
  secretKeyRef:
    name: {{ include "secretName" (first .) }}
    key: {{ last . }}
    optional: {{ eq (last .) "hf_token" }}
{{- end }}

{{/* What every pod's spec has. */}}
{{- define "pod" -}}
{{- $values := (first .).Values -}}
automountServiceAccountToken: false
# A service named vllm, or agentmem-something, would set variables that vLLM or AgentMem-KV read.
enableServiceLinks: false
{{- with $values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with pick (get $values (last .)) "nodeSelector" "tolerations" "affinity" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a user's id. */}}
{{- define "podUser" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "unprivileged" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a third member: ports by their names. The name resolves to every ready replica. */}}
{{- define "headlessService" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "metadata" (initial .) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "selector" (initial .) | nindent 4 }}
  ports:
    {{- range $name, $port := last . }}
    - {name: {{ $name }}, port: {{ $port }}}
    {{- end }}
{{- end }}

{{/* A StatefulSet of one pod with a volume named data, up to the pod's own spec. */}}
{{- define "statefulSet" -}}
{{- $part := get (first .).Values (last .) -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "name" . }}
  # Otherwise a pod that never became ready would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "selector" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $part.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $part.storage.size | quote }}}
  template:
    metadata:
      labels:
        {{- include "selector" . | nindent 8 }}
      {{- $key := eq (last .) "qdrant" | ternary (first .).Values.secrets.qdrant_api_key "" }}
      annotations: {{ merge (dict "checksum/key" (sha256sum $key)) ($part.podAnnotations | default dict) | toJson }}
    spec:
      {{- include "pod" . | nindent 6 }}
{{- end }}
