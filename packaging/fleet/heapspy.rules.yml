# Alerts on the metrics of `heapspy --serve`. List this file under rule_files in prometheus.yml.
groups:
  - name: heapspy
    rules:
      # A finding has risen all through the watch already, so this needs no `for`.
      - alert: HeapspyLeak
        expr: heapspy_finding_live_bytes > 16 * 2^20 and heapspy_finding_growth_bytes_per_second > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.function }} at {{ $labels.file }}:{{ $labels.line }} holds {{ $value | humanize1024 }}B, and is growing"
          description: "The report is at http://{{ $labels.instance }}/"

      # 12 bytes a second are a megabyte a day.
      - alert: HeapspySlowLeak
        expr: heapspy_finding_growth_bytes_per_second > 12 and heapspy_finding_live_bytes <= 16 * 2^20
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.function }} at {{ $labels.file }}:{{ $labels.line }} grows by {{ $value | humanize1024 }}B a second"

      - alert: HeapspyMemoryLimitNear
        expr: heapspy_process_time_to_limit_seconds < 4 * 3600
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.program }} reaches its memory limit in {{ $value | humanizeDuration }}"
