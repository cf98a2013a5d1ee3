# Credits in tiers, and one outage in two years.
version: 1
contract:
  period: 30d
  availability: 99.95%
  fee: 400000
  credits: [{below: 99.95%, credit: 10%}, {below: 99.5%, credit: 30%}, {below: 98%, credit: 100%}]
review: 1d
operators:
  - name: core
    modes:
      - {name: single, cost: 1/h, mttf: 2y, repair: {distribution: lognormal, mean: 2h, sd: 3h}}
      - {name: dual, cost: 3/h, mttf: 2y, repair: {distribution: lognormal, mean: 8min, sd: 6min}}
