# Three modes, hourly reviews, and one outage in ten years. The middle mode is usually best.
version: 1
contract: {period: 30d, availability: 99.9%, penalty: 2000/min}
review: 1h
operators:
  - name: core
    modes:
      - {name: single, cost: 1/h, mttf: 10y, repair: {distribution: exponential, mean: 6h}}
      - {name: warm, cost: 1.5/h, mttf: 10y, repair: {distribution: exponential, mean: 25min}}
      - {name: hot, cost: 4/h, mttf: 20y, repair: {distribution: fixed, value: 1min}}
