groups:
  - name: smitap
    rules:
      - alert: SmitapDown
        expr: up{job="smitap"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: SmitapSamplerStalled
        expr: smitap_sampler_frame_age_seconds > 30 + 2 * smitap_sampler_period_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.instance }} has stopped answering reads"

      - alert: GpuLost
        expr: smitap_devices{state="lost"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has lost {{ $value }} of its GPUs"

      - alert: GpuFailed
        expr: smitap_devices{state="failed"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The firmware of {{ $value }} GPUs of {{ $labels.instance }} has stopped answering"

      - alert: GpuHot
        expr: smitap_temperature_celsius > 95
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} is at {{ $value }} °C"

      # Reaching the power cap is normal under load, so that cause is left out.
      - alert: GpuThermallyThrottled
        expr: >
          rate(smitap_throttled_cycles_total{cause!="ppt_pwr"}[5m])
          / ignoring (cause) group_left rate(smitap_firmware_cycles_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} is throttled by {{ $labels.cause }}"

      - alert: GpuUncorrectableErrors
        expr: increase(smitap_ecc_errors_total{class="uncorrectable"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} has new uncorrectable errors"
