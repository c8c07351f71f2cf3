# Alerts on streamgen's own health. They expect it to be scraped by a job named streamgen.
groups:
  - name: streamgen
    rules:
      - alert: StreamgenDown
        expr: up{job="streamgen"} == 0 or absent(up{job="streamgen"})
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "streamgen does not answer, so nothing is judged or paged"}
      - alert: StreamgenReceiverDown
        expr: streamgen_receiver_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} cannot tell its {{ $labels.receiver }}"}

  - name: streamgen-kafka
    rules:
      # A notifier that has gone leaves no series, so this remembers that there was one.
      - alert: StreamgenNobodyPages
        expr: >-
          group by (pipeline, receiver) (last_over_time(streamgen_notifier_leading[1d]))
          unless on (pipeline, receiver) streamgen_notifier_leading == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No notifier of {{ $labels.pipeline }} tells its {{ $labels.receiver }}"}
      - alert: StreamgenStalled
        expr: >-
          max by (pipeline) (streamgen_restore_stalled_seconds) > 60
          or max by (pipeline) (streamgen_open_transaction_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} is held up by a restore or an open transaction"}
      - alert: StreamgenLagging
        expr: sum by (pipeline) (streamgen_lag_events) > 100000
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} is falling behind its input"}
      - alert: StreamgenLostEvents
        expr: sum by (pipeline) (increase(streamgen_lost_events_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Retention deleted events of {{ $labels.pipeline }} before they were scored"}

  - name: streamgen-watch
    rules:
      - alert: StreamgenSourceDown
        expr: streamgen_source_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.pipeline }} cannot read its source"}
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
