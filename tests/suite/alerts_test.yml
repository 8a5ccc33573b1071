# For `promtool test rules`: each alert fires for the node in trouble, and none for the healthy one.
rule_files: [../../adapters/cli/deploy/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="smitap",instance="ill"}', values: 0x15}
      - {series: 'up{job="smitap",instance="well"}', values: 1x15}
      - {series: 'smitap_sampler_frame_age_seconds{instance="ill"}', values: 0+60x15}
      - {series: 'smitap_sampler_frame_age_seconds{instance="well"}', values: 1x15}
      - {series: 'smitap_sampler_period_seconds{instance="ill"}', values: 1x15}
      - {series: 'smitap_sampler_period_seconds{instance="well"}', values: 1x15}
      - {series: 'smitap_devices{instance="ill",state="lost"}', values: 1x15}
      - {series: 'smitap_devices{instance="well",state="lost"}', values: 0x15}
      - {series: 'smitap_devices{instance="ill",state="failed"}', values: 1x15}
      - {series: 'smitap_devices{instance="well",state="failed"}', values: 0x15}
      - {series: 'smitap_temperature_celsius{instance="ill"}', values: 99x15}
      - {series: 'smitap_temperature_celsius{instance="well"}', values: 80x15}
      - {series: 'smitap_firmware_cycles_total{instance="ill"}', values: 0+60000x15}
      - {series: 'smitap_firmware_cycles_total{instance="well"}', values: 0+60000x15}
      - {series: 'smitap_throttled_cycles_total{instance="ill",cause="hbm_thrm"}', values: 0+30000x15}
      - {series: 'smitap_throttled_cycles_total{instance="well",cause="ppt_pwr"}', values: 0+30000x15}
      - {series: 'smitap_ecc_errors_total{instance="ill",class="uncorrectable"}', values: 0x9 1x5}
      - {series: 'smitap_ecc_errors_total{instance="well",class="correctable"}', values: 0+1x15}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{instance="ill"}', value: 7}
