{{- $fixed := dict "host" "0.0.0.0" "http_port" 8080 "grpc_port" 50051 "metrics_port" 9464 "secrets_dir" "/run/agentmem" }}
{{- range $name, $port := dict "canonicalizer" 50061 "segment_store" 50062 "retriever" 50063 "kv_monitor" 50064 }}
{{- $_ := set $fixed (printf "%s_address" $name) (printf "%s:%d" (include "name" (list $ $name)) $port) }}
{{- end }}
{{- $vllm := include "name" (list . "vllm") }}
{{- $_ := set $fixed "upstream" (.Values.vllm.url | default (printf "http://%s:8000/v1" $vllm)) }}
{{- $_ = set $fixed "database_url" (.Values.postgres.url | default (printf "postgresql://agentmem@%s:5432/agentmem" (include "name" (list . "postgres")))) }}
{{- $_ = set $fixed "qdrant_url" (.Values.qdrant.url | default (printf "http://%s:6333" (include "name" (list . "qdrant")))) }}
{{- if not .Values.vllm.url }}
{{- $_ = set $fixed "kv_events" (printf "tcp://%s:5557,tcp://%s:5607" $vllm $vllm) }}
{{- end }}
{{- range $name, $_ := .Values.settings }}
{{- if hasKey $.Values.secrets $name }}
{{- fail (printf "settings.%s is a secret: give it as secrets.%s" $name $name) }}
{{- else if hasKey $fixed $name }}
{{- fail (printf "settings.%s is set by the chart. For parts that run elsewhere, set vllm.url, postgres.url or qdrant.url" $name) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "metadata" (list . "settings") | nindent 2 }}
data:
  agentmem.toml: {{ merge $fixed .Values.settings | toToml | quote }}
