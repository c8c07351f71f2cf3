# JSON logs of many services, judged by the minute: new kinds of line, bursts, and lines that stop.
# A record looks like {"service": "payments", "time": "...", "level": "INFO", "message": "..."}.
name: service-logs
kafka: {bootstrap_servers: "127.0.0.1:9092", input: logs, output: log-scores}
events:
  key: service
  time: time
  use: [level, message]
window: 1m
notify:
  alertmanager: "http://127.0.0.1:9093"
  samples: false    # a page quotes the masked template, and no real line
