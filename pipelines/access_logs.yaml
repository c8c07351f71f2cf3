# Single requests, judged by the minute for each service. Health checks are left out.
name: access-logs
kafka: {bootstrap_servers: "127.0.0.1:9092", input: requests, output: request-windows}
events:
  key: service
  time: t
  where: {route: {not: /healthz}}
  use: [route, status, latency]
window: 1m
model:
  limits:
    latency.p95: {max: 5000}
