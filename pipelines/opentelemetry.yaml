# The OpenTelemetry Collector's Kafka exporter, as otlp_proto or otlp_json. Needs the otlp extra.
# A histogram is judged by its count, mean and 95th percentile since its last report.
name: requests
kafka: {bootstrap_servers: "127.0.0.1:9092", input: otlp_metrics, output: request-scores}
events:
  format: otlp
  # By default every label is in the key, so a restarted instance would get a new model.
  key: [name, labels.service.name, labels.http.route]
  where: {name: http.server.request.duration}
model:
  direction:
    http.server.request.duration.mean: up
    http.server.request.duration.p95: up
