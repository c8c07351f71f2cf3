{{- if not (or .Values.pipeline.kafka .Values.pipeline.prometheus) }}
{{- fail "set pipeline to a pipeline file that has a kafka or a prometheus section" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote .Release.Name }}
data:
  pipeline.yaml: {{ toYaml .Values.pipeline | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-dashboard
spec:
  selector: {{- include "streamgen.labels" (dict "root" . "role" (.Values.pipeline.kafka | empty | ternary "watch" "dashboard")) | nindent 4 }}
  ports: [{name: page, port: 8050, targetPort: page}]
