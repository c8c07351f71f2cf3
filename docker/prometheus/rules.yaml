# Alerts on streamgen's own health. They expect it to be scraped by a job named streamgen.
groups:
  - name: streamgen
    rules:
      - alert: StreamgenDown
        expr: up{job="streamgen"} == 0 or absent(up{job="streamgen"})
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "streamgen does not answer, so nothing is judged or paged"}

  - name: streamgen-watch
    rules:
      - alert: StreamgenSourceDown
        expr: streamgen_source_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} cannot read its source"}
      - alert: StreamgenReceiverDown
        expr: streamgen_receiver_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} cannot tell its {{ $labels.receiver }}"}
      - alert: StreamgenQueryEmpty
        expr: streamgen_query_series == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The query {{ $labels.query }} of {{ $labels.pipeline }} gives no series"}
      - alert: StreamgenBehind
        expr: streamgen_behind == 1
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} has not caught up with its source"}
