{{- if not .Values.secrets.existing }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "secretName" .)).data | default dict }}
{{- $made := dict "internal_token" (randAlphaNum 48) "api_keys" (printf "%s:default::admin" (randAlphaNum 48)) }}
{{- if not .Values.postgres.url }}{{ $_ := set $made "database_password" (randAlphaNum 48) }}{{ end }}
{{- if not .Values.qdrant.url }}{{ $_ := set $made "qdrant_api_key" (randAlphaNum 48) }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "metadata" (list . "secrets") | nindent 2 }}
  annotations:
    # The database's volume outlives the release, so its password must too.
    helm.sh/resource-policy: keep
data:
  {{- range $name, $given := omit .Values.secrets "existing" }}
  {{- if $given }}
  {{ $name }}: {{ $given | b64enc | quote }}
  {{- else if hasKey $made $name }}
  {{ $name }}: {{ get $kept $name | default (get $made $name | b64enc) | quote }}
  {{- end }}
  {{- end }}
{{- end }}
