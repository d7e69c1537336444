{{- if not .Values.qdrant.url }}
{{- $key := list . "qdrant" }}
{{ include "headlessService" (append $key (dict "http" 6333)) }}
---
{{ include "statefulSet" $key }}
      {{- include "podUser" 1000 | nindent 6 }}
      containers:
        - name: qdrant
          image: {{ .Values.qdrant.image | quote }}
          env:
            - {name: QDRANT__TELEMETRY_DISABLED, value: "true"}
            # By default it writes these where only root may.
            - {name: QDRANT__STORAGE__SNAPSHOTS_PATH, value: /qdrant/storage/snapshots}
            - {name: QDRANT_INIT_FILE_PATH, value: /tmp/initialized}
            - name: QDRANT__SERVICE__API_KEY
              {{- include "secretKey" (list . "qdrant_api_key") | nindent 14 }}
          ports:
            - {name: http, containerPort: 6333}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
            periodSeconds: 30
          resources: {{ toJson .Values.qdrant.resources }}
          securityContext:
            {{- include "unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /qdrant/storage}
{{- end }}
