# Services that report nested metrics, with the service's name as the Kafka record's key:
#   {"at": 1736121600000, "trace_id": "9f2c", "status": 200, "http": {"latency_ms": 41, "errors": 0}}
name: services
kafka:
  bootstrap_servers: 127.0.0.1:9092
  input: service-metrics
  output: service-scores
  alerts: service-alerts
  compression: zstd
events:
  time: at
  ignore: [trace_id]
  fields: {status: category} # 500 is not "a bit more than 404"
model:
  direction: {http.latency_ms: up, http.errors: up} # getting better is no incident
  min_size: {http.latency_ms: 20}
results:
  include: [trace_id] # leads from an alert to its trace
