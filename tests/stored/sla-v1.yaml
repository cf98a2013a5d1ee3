# Every key of a one-operator scenario in format 1, but for `history`.
version: 1
contract:
  period: month
  timezone: Europe/Berlin
  start: 2026-01-01
  availability: 99.9%
  fee: 50000
  credits:
    - {below: 99.9%, credit: 10%}
    - {below: 99%, credit: 50%}
  min_outage: 30s
  exclude:
    - {start: 2026-03-14 22:00, end: 2026-03-15 02:00}
    - {weekly: [sun], start: "02:00", end: "04:00"}
review: 1d
operators:
  - name: edge
    switch_cost: 25
    modes:
      - {name: bare, cost: 1/h, mttf: 6d, repair: {distribution: weibull, mean: 14min, shape: 0.8}}
      - name: spare
        cost: 3/h
        mttf: 9d
        repair: {distribution: empirical, values: [2min, 9min], weights: [2, 1], scale: 1.5, cap: 12min}
        lead_time: 1d
      - {name: twin, cost: 7/h, mttf: 9d, repair: {distribution: normal, mean: 1min, sd: 20s}, min_term: 3d}
