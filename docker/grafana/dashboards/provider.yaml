apiVersion: 1
providers:
  - name: streamgen
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
