{{- if .Values.pipeline.kafka }}
{{- $file := "/etc/streamgen/pipeline.yaml" }}
{{- $memory := include "streamgen.memory" (dict "root" . "among" (sub .Values.workers 1)) }}
{{- /* Each worker has room for its share when one of them is down. */}}
{{ include "streamgen.deployment" (dict "root" . "role" "worker" "replicas" (int .Values.workers) "args" (printf "run, %s" $file) "metrics" 9464 "cpu" "1" "memory" $memory) }}
---
{{ include "streamgen.deployment" (dict "root" . "role" "dashboard" "replicas" 1 "args" (printf "dashboard, %s, %s" $file (include "streamgen.pageArguments" .)) "cpu" "250m" "memory" 500) }}
{{- if hasKey .Values.pipeline "notify" }}
---
{{ include "streamgen.deployment" (dict "root" . "role" "notifier" "replicas" 2 "args" (printf "notify, %s" $file) "metrics" 9564 "cpu" "50m" "memory" 250) }}
{{- end }}
{{- end }}
