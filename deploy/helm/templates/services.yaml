{{- $ports := dict "gateway" 50051 "canonicalizer" 50061 "segment_store" 50062 "retriever" 50063 "kv_monitor" 50064 }}
{{- $secrets := dict "gateway" (list "api_keys" "upstream_api_key" "consolidation_api_key") "segment_store" (list "database_password") "retriever" (list "qdrant_api_key") "kv_monitor" (list "upstream_api_key") }}
{{- range $name, $port := $ports }}
{{- $key := list $ $name }}
{{- $part := get $.Values $name }}
{{- $isGateway := eq $name "gateway" }}
{{- $isScaled := gt (int $part.maxReplicas) (int $part.replicas) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "metadata" $key | nindent 2 }}
spec:
  {{- if and (hasKey $part "replicas") (not $isScaled) }}
  replicas: {{ int $part.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "selector" $key | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "selector" $key | nindent 8 }}
      annotations:
        # A service reads its settings at start, so a change must replace its pods.
        checksum/settings: {{ print (include (print $.Template.BasePath "/settings.yaml") $) (toJson $.Values.secrets) | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
        {{- with $part.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "pod" $key | nindent 6 }}
      {{- include "podUser" 10001 | nindent 6 }}
      # The pause container then reaps the retriever's helpers.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ add 15 (int ($.Values.settings.drain_s | default 25)) }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "selector" $key | nindent 14 }}
      containers:
        - name: {{ $name | replace "_" "-" }}
          image: {{ include "image" (list $ (eq $name "retriever" | ternary "retriever" "core")) | quote }}
          imagePullPolicy: {{ $.Values.images.pullPolicy }}
          args: [service, {{ $name }}]
          env:
            - {name: AGENTMEM_CONFIG, value: /etc/agentmem/agentmem.toml}
            {{- if not $isGateway }}
            - {name: AGENTMEM_LISTEN, value: "0.0.0.0:{{ $port }}"}
            {{- end }}
            - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
            - name: HF_TOKEN
              {{- include "secretKey" (list $ "hf_token") | nindent 14 }}
            {{- range $variable, $value := $.Values.env }}
            - {name: {{ $variable | quote }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ $port }}}
            - {name: metrics, containerPort: 9464}
            {{- if $isGateway }}
            - {name: http, containerPort: 8080}
            {{- end }}
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            {{- if $isGateway }}
            httpGet: {path: /health, port: http}
            {{- else }}
            grpc: {port: {{ $port }}}
            {{- end }}
            timeoutSeconds: 5
          livenessProbe:
            {{- if $isGateway }}
            httpGet: {path: /health, port: http}
            {{- else }}
            # Not the health check: a store without its database is unhealthy, and a restart would not help.
            httpGet: {path: /metrics, port: metrics}
            {{- end }}
            timeoutSeconds: 10
            periodSeconds: 20
          lifecycle:
            # Callers go on arriving until they have heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{ toJson $part.resources }}
          securityContext:
            {{- include "unprivileged" $ | nindent 12 }}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: settings, mountPath: /etc/agentmem, readOnly: true}
            - {name: secrets, mountPath: /run/agentmem, readOnly: true}
            - {name: models, mountPath: /var/cache/agentmem}
            - {name: data, mountPath: /var/lib/agentmem}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: {{ include "name" (list $ "settings") }}}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: {{ include "secretName" $ }}
                  items: [{key: internal_token, path: internal_token}]
              {{- with get $secrets $name }}
              - secret:
                  name: {{ include "secretName" $ }}
                  optional: true
                  items:
                    {{- range . }}
                    - {key: {{ . }}, path: {{ . }}}
                    {{- end }}
              {{- end }}
        - {name: models, emptyDir: {}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
{{- if not $isGateway }}
---
{{ include "headlessService" (append $key (dict "grpc" $port)) }}
{{- end }}
{{- if gt (int $part.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "metadata" $key | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "selector" $key | nindent 6 }}
{{- end }}
{{- if $isScaled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "metadata" $key | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "name" $key }}}
  minReplicas: {{ int $part.replicas }}
  maxReplicas: {{ int $part.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $part.targetCpuPercent }}}
{{- end }}
{{- end }}
