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
        expr: smitap_sampler_frame_age_seconds > 5 + 2 * smitap_sampler_period_seconds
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

      # smitap_health has the verdicts of `smitap health`: 0 is pass, 1 is warn and 2 is fail.
      - alert: GpuUnhealthy
        expr: smitap_health == 2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails the check {{ $labels.check }}{{ with $labels.pci }} on GPU {{ . }}{{ end }}"

      - alert: GpuHot
        expr: smitap_health{check="temperature"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} is near or past its critical temperature"

      - alert: GpuThermallyThrottled
        expr: smitap_health{check="throttling"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} is throttled by heat"

      - alert: GpuSlowClock
        expr: smitap_health{check="slow_clock"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} is busy at a fraction of its clock"

      - alert: GpuDegraded
        expr: smitap_health{check!~"temperature|throttling|slow_clock"} == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has a warning from the check {{ $labels.check }}{{ with $labels.pci }} on GPU {{ . }}{{ end }}"

      - alert: GpuUncorrectableErrors
        expr: increase(smitap_ecc_errors_total{class="uncorrectable"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.pci }} of {{ $labels.instance }} has new uncorrectable errors"
