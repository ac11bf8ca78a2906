global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  # One job for each stream: the alerts and the dashboard group replicas by job.
  - job_name: labelsieve
    static_configs:
      - targets: ["labelsieve:9464"]
