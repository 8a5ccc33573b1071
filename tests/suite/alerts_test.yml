# For `promtool test rules`: each alert fires for the node in trouble, and none for the healthy one.
rule_files: [../../adapters/cli/deploy/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="smitap",instance="ill"}', values: 0x20}
      - {series: 'up{job="smitap",instance="well"}', values: 1x20}
      - {series: 'smitap_sampler_frame_age_seconds{instance="ill"}', values: 0+60x20}
      - {series: 'smitap_sampler_frame_age_seconds{instance="well"}', values: 1x20}
      - {series: 'smitap_sampler_period_seconds{instance="ill"}', values: 1x20}
      - {series: 'smitap_sampler_period_seconds{instance="well"}', values: 1x20}
      - {series: 'smitap_devices{instance="ill",state="lost"}', values: 1x20}
      - {series: 'smitap_devices{instance="well",state="lost"}', values: 0x20}
      - {series: 'smitap_devices{instance="ill",state="failed"}', values: 1x20}
      - {series: 'smitap_devices{instance="well",state="failed"}', values: 0x20}
      - {series: 'smitap_health{instance="ill",check="temperature"}', values: 1x20}
      - {series: 'smitap_health{instance="well",check="temperature"}', values: 0x20}
      - {series: 'smitap_health{instance="ill",check="throttling"}', values: 1x20}
      - {series: 'smitap_health{instance="well",check="throttling"}', values: 0x20}
      - {series: 'smitap_health{instance="ill",check="slow_clock"}', values: 1x20}
      - {series: 'smitap_health{instance="well",check="slow_clock"}', values: 0x20}
      - {series: 'smitap_health{instance="ill",check="retired_pages"}', values: 1x20}
      - {series: 'smitap_health{instance="well",check="retired_pages"}', values: 0x20}
      - {series: 'smitap_health{instance="ill",check="xgmi_links"}', values: 2x20}
      - {series: 'smitap_health{instance="well",check="xgmi_links"}', values: 0x20}
      - {series: 'smitap_ecc_errors_total{instance="ill",class="uncorrectable"}', values: 0x9 1x10}
      - {series: 'smitap_ecc_errors_total{instance="well",class="correctable"}', values: 0+1x20}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{instance="ill"}', value: 10}
