# Pumps that each report flow and pressure as a time series:
#   {"pump": "pump-3", "timestamp": "2025-01-06T00:49:00Z", "flow": 13.2, "pressure": 2.61}
name: pumps
kafka:
  bootstrap_servers: 127.0.0.1:9092
  input: pump-readings
  output: pump-scores
events:
  key: pump
  time: timestamp
  timezone: Europe/Paris # daily cycles follow the plant's clock
