apiVersion: v2
name: streamgen
description: One streamgen pipeline, on Kafka or watching Prometheus
version: 0.3.0
