# An example on one machine. Nothing is kept once its containers are removed.
#
#   export STREAMGEN_DASHBOARD_TOKEN=$(openssl rand -hex 16)
#   docker compose -f docker/compose.yaml up --build

x-streamgen: &streamgen
  build: {context: .., dockerfile: docker/Dockerfile}
  volumes: ["./pipeline.yaml:/example/pipeline.yaml:ro"]
  depends_on:
    kafka: {condition: service_healthy}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *streamgen
  command: [run, pipeline.yaml]
  environment:
    STREAMGEN_METRICS__HOST: 0.0.0.0
  # A worker stops if the replayer has not yet created the input topic.
  restart: on-failure
  # A worker saves its models for up to 15 s, and its last transaction may take as long again.
  stop_grace_period: 45s

services:
  kafka:
    image: apache/kafka:4.3.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,OUTSIDE://:29092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,OUTSIDE://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    ports: ["127.0.0.1:29092:29092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  replayer:
    <<: *streamgen
    command: [replay, pipeline.yaml, events.jsonl.gz, --partitions, "4", --rate, "100"]

  worker-1: *worker
  worker-2: *worker

  dashboard:
    <<: *streamgen
    command: [dashboard, pipeline.yaml, --host, 0.0.0.0, --port, "8050"]
    environment:
      STREAMGEN_DASHBOARD_TOKEN: ${STREAMGEN_DASHBOARD_TOKEN:-}
    ports: ["127.0.0.1:8050:8050"]

  notifier:
    <<: *streamgen
    command: [notify, pipeline.yaml]
    environment:
      STREAMGEN_METRICS__HOST: 0.0.0.0
    restart: on-failure

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yaml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes: ["./alertmanager:/etc/alertmanager:ro"]
    ports: ["127.0.0.1:9093:9093"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look; there is no administrator whose password could be guessed.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/streamgen.json
    volumes: ["./grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]
