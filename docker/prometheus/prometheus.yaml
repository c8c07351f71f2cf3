global:
  scrape_interval: 5s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: streamgen
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464", "notifier:9564"]
