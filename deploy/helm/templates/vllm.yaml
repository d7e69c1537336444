{{- if not .Values.vllm.url }}
{{- $key := list . "vllm" }}
{{- $vllm := .Values.vllm }}
{{ include "headlessService" (append $key (dict "http" 8000 "events" 5557 "replay" 5607 "block-trace" 5707)) }}
---
{{ include "statefulSet" $key }}
      {{- with $vllm.runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      initContainers:
        - name: plugin
          image: {{ include "image" (list . "core") | quote }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          command: [cp, /opt/agentmem-plugin/agentmem_block_trace.py, /plugin]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 32Mi}
          volumeMounts:
            - {name: plugin, mountPath: /plugin}
      containers:
        - name: vllm
          image: {{ $vllm.image | quote }}
          command: [vllm, serve, {{ $vllm.model | quote }}]
          args:
            - --host=0.0.0.0
            - --port=8000
            - --max-model-len={{ toJson $vllm.window | trimAll "\"" }}
            - --tensor-parallel-size={{ max 1 (int $vllm.gpus) }}
            - --enable-prefix-caching
            - --enable-prompt-tokens-details
            - --enable-auto-tool-choice
            - {{ print "--tool-call-parser=" $vllm.toolParser | quote }}
            {{- with $vllm.reasoningParser }}
            - {{ print "--reasoning-parser=" . | quote }}
            {{- end }}
            {{- with $vllm.servedNames }}
            {{- prepend . "--served-model-name" | toYaml | nindent 12 }}
            {{- end }}
            {{- with $vllm.hostCacheGb }}
            - --kv-offloading-size={{ toJson . }}
            {{- end }}
            - '--kv-events-config={"enable_kv_cache_events":true,"publisher":"zmq","endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5607"}'
            - --scheduler-cls=agentmem_block_trace.Scheduler
            {{- with .Values.env.OTEL_EXPORTER_OTLP_ENDPOINT }}
            - {{ print "--otlp-traces-endpoint=" . | quote }}
            {{- end }}
            - --disable-access-log-for-endpoints=/health,/metrics
            {{- with $vllm.args }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          env:
            - {name: PYTHONPATH, value: /opt/agentmem-plugin}
            - {name: OTEL_SERVICE_NAME, value: vllm}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
            - name: HF_TOKEN
              {{- include "secretKey" (list . "hf_token") | nindent 14 }}
          ports:
            - {name: http, containerPort: 8000}
          # The first start downloads the model.
          startupProbe:
            httpGet: {path: /health, port: http}
            failureThreshold: 360
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          {{- $gpus := dict "limits" (dict "nvidia.com/gpu" (int $vllm.gpus)) }}
          resources: {{ merge (deepCopy $vllm.resources) ($vllm.gpus | empty | ternary dict $gpus) | toJson }}
          volumeMounts:
            - {name: data, mountPath: /root/.cache}
            - {name: plugin, mountPath: /opt/agentmem-plugin, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: plugin, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
{{- end }}
