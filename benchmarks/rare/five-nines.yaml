# A budget of 26 seconds a month.
version: 1
contract:
  period: 30d
  availability: 99.999%
  fee: 1000000
  credits: [{below: 99.999%, credit: 10%}, {below: 99.99%, credit: 50%}]
review: 1h
operators:
  - name: core
    modes:
      - {name: restart, cost: 2/h, mttf: 1y, repair: {distribution: lognormal, mean: 15s, sd: 20s}}
      - {name: lockstep, cost: 4/h, mttf: 1y, repair: {distribution: lognormal, mean: 2s, sd: 1s}}
