# Protection is worth its switching cost, against one two-day outage in fifty years.
version: 1
contract:
  period: 30d
  availability: 99.5%
  fee: 6000000
  credits: [{below: 99.5%, credit: 10%}, {below: 98.5%, credit: 30%}]
review: 6h
operators:
  - name: core
    switch_cost: 250
    modes:
      - {name: single, cost: 1/h, mttf: 50y, repair: {distribution: fixed, value: 2d}}
      - {name: dual, cost: 3.3/h, mttf: 150y, repair: {distribution: weibull, mean: 3h, shape: 0.7}}
