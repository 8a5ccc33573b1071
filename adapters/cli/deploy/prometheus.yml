# Scrapes `smitap serve`. Merge it into your own configuration, with a target per node.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: smitap
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9755"]
