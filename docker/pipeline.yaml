name: sensors
kafka:
  bootstrap_servers: kafka:9092
  input: sensor-readings
  output: sensor-scores
  input_is_keyed: true # the replayer keys each record by its sensor
events: {key: sensor, time: time}
notify: {alertmanager: "http://alertmanager:9093"}
