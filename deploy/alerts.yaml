# Prometheus alert rules for `elbowroom sla watch`, scraped by a job named elbowroom.
groups:
  - name: elbowroom
    rules:
      - alert: ElbowroomChangeMode
        expr: elbowroom_advised_mode == 1 and elbowroom_current_mode == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.service }} should go to {{ $labels.mode }}"
      - alert: ElbowroomBreachLikely
        expr: elbowroom_breach_probability > 0.5 and elbowroom_remaining_seconds >= 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.service }} has a {{ $value | humanizePercentage }} chance of a breach"
      - alert: ElbowroomBudgetSpent
        expr: elbowroom_remaining_seconds < 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.service }} has overspent its downtime budget"
      - alert: ElbowroomDataStale
        expr: elbowroom_stale == 1 or elbowroom_poll_success == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "No fresh samples for {{ $labels.service }}; its downtime is not being counted"
      - alert: ElbowroomDataGaps
        expr: elbowroom_unknown_seconds > elbowroom_remaining_seconds and elbowroom_remaining_seconds >= 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.service }} has gaps in its samples that could hide a breach"
      - alert: ElbowroomWatcherDown
        expr: up{job="elbowroom"} == 0 or absent(elbowroom_reading_timestamp_seconds)
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "elbowroom sla watch is not answering"
