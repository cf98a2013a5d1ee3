# An outage in fifty years is expensive, but protection costs more.
version: 1
contract: {period: 30d, availability: 99.99%, penalty: 300/min}
review: 1d
operators:
  - name: core
    modes:
      - {name: single, cost: 1/h, mttf: 50y, repair: {distribution: lognormal, mean: 24h, sd: 24h}}
      - {name: dual, cost: 2.6/h, mttf: 50y, repair: {distribution: fixed, value: 1min}}
