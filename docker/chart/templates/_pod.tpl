{{- define "streamgen.labels" -}}
app.kubernetes.io/name: streamgen
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* In MiB: a process, and 13 kB for each series of its share. */}}
{{- define "streamgen.memory" -}}
{{ add 500 (div (mul (int64 .root.Values.series) 13) (mul 1000 (max .among 1))) }}
{{- end }}

{{- define "streamgen.pageArguments" -}}
--host, 0.0.0.0, --port, "8050"{{ if .Values.allowCommands }}, --allow-commands{{ end }}
{{- end }}

{{- define "streamgen.deployment" -}}
{{- $values := .root.Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .root.Release.Name }}-{{ .role }}
  labels: {{- include "streamgen.labels" . | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  # Two releases must not share a group, nor two processes a store.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "streamgen.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "streamgen.labels" . | nindent 8 }}
      annotations:
        checksum/pipeline: {{ toYaml $values.pipeline | sha256sum | quote }}
        {{- if .metrics }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .metrics | quote }}
        {{- end }}
    spec:
      # A worker saves its models for up to 15 s, and its last transaction may take as long again.
      terminationGracePeriodSeconds: 45
      # A Service named streamgen-* would add variables that look like settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      {{- with $values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ .role }}
          image: {{ required "set image to the one that you built" $values.image | quote }}
          args: [{{ .args }}]
          envFrom:
            - secretRef:
                name: {{ required "set secret to the name of a Secret that has STREAMGEN_DASHBOARD_TOKEN" $values.secret | quote }}
          {{- if .metrics }}
          env:
            - {name: STREAMGEN_METRICS__HOST, value: 0.0.0.0}
            - {name: STREAMGEN_METRICS__PORT, value: {{ .metrics | quote }}}
            - {name: STREAMGEN_METRICS__NOTIFIER_PORT, value: {{ .metrics | quote }}}
          ports: [{name: metrics, containerPort: {{ .metrics }}}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          # It listens only once Kafka has answered, or it has given up.
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 60}
          {{- else }}
          ports: [{name: page, containerPort: 8050}]
          # Every address of the page asks for the token.
          readinessProbe: {tcpSocket: {port: page}}
          {{- end }}
          resources:
            requests: {cpu: {{ quote .cpu }}, memory: {{ .memory }}Mi}
            # The models may take a third of this, and further keys wait unjudged.
            limits: {memory: {{ mul 3 .memory }}Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/streamgen/pipeline.yaml, subPath: pipeline.yaml}
            - {name: scratch, mountPath: /tmp}
            {{- if $values.files }}
            - {name: files, mountPath: /etc/streamgen/files}
            {{- end }}
            {{- if eq .role "watch" }}
            - {name: store, mountPath: /var/lib/streamgen}
            {{- end }}
      volumes:
        - {name: pipeline, configMap: {name: {{ quote .root.Release.Name }}}}
        - {name: scratch, emptyDir: {}}
        {{- with $values.files }}
        - {name: files, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if eq .role "watch" }}
        - {name: store, persistentVolumeClaim: {claimName: {{ quote .root.Release.Name }}}}
        {{- end }}
{{- end }}
