{{- if not .Values.postgres.url }}
{{- $key := list . "postgres" }}
{{ include "headlessService" (append $key (dict "postgres" 5432)) }}
---
{{ include "statefulSet" $key }}
      {{- include "podUser" 999 | nindent 6 }}
      containers:
        - name: postgres
          image: {{ .Values.postgres.image | quote }}
          env:
            - {name: POSTGRES_USER, value: agentmem}
            - {name: POSTGRES_DB, value: agentmem}
            # A volume's root is neither empty nor owned by this user, as initdb demands.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
            - name: POSTGRES_PASSWORD
              {{- include "secretKey" (list . "database_password") | nindent 14 }}
          ports:
            - {name: postgres, containerPort: 5432}
          startupProbe:
            tcpSocket: {port: postgres}
            failureThreshold: 60
          readinessProbe:
            # Over TCP: the server that the image runs during set-up has only a Unix socket.
            exec: {command: [pg_isready, --host=localhost, --username=agentmem, --dbname=agentmem]}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: postgres}
            periodSeconds: 30
          resources: {{ toJson .Values.postgres.resources }}
          securityContext:
            {{- include "unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
{{- end }}
