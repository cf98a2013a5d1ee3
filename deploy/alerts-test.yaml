# Run with: promtool test rules deploy/alerts-test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'elbowroom_advised_mode{service="core", mode="hot"}', values: 0x10 1x10}
      - {series: 'elbowroom_current_mode{service="core", mode="hot"}', values: 0x21}
      - {series: 'elbowroom_breach_probability{service="core"}', values: 0.1x10 0.6x10}
      - {series: 'elbowroom_remaining_seconds{service="core"}', values: 300x21}
    alert_rule_test:
      - {eval_time: 10m, alertname: ElbowroomChangeMode, exp_alerts: []}
      - eval_time: 20m
        alertname: ElbowroomChangeMode
        exp_alerts:
          - exp_labels: {service: core, mode: hot, severity: ticket}
            exp_annotations: {summary: core should go to hot}
      - eval_time: 20m
        alertname: ElbowroomBreachLikely
        exp_alerts:
          - exp_labels: {service: core, severity: page}
            exp_annotations: {summary: core has a 60% chance of a breach}
