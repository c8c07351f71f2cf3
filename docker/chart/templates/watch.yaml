{{- if not .Values.pipeline.kafka }}
{{- $arguments := printf "watch, /etc/streamgen/pipeline.yaml, --store, /var/lib/streamgen/store, --no-browser, %s" (include "streamgen.pageArguments" .) }}
{{- /* In MiB: the process, and 40 kB a series for its model, its charts and its answers. */}}
{{- $memory := add 500 (div (mul (int64 .Values.series) 40) 1000) }}
{{ include "streamgen.deployment" (dict "root" . "role" "watch" "replicas" 1 "args" $arguments "cpu" "250m" "memory" $memory) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ quote .Release.Name }}
  annotations:
    # The models outlive an uninstall.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ quote .Values.volume.size }}}}
  {{- with .Values.volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
