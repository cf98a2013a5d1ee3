# A breach takes four outages in a month, one comes a year, and it costs a million usual months.
version: 1
contract: {period: 30d, availability: 99.9%, fee: 1000000000, credits: [{below: 99.9%, credit: 100%}]}
review: 1d
operators:
  - name: core
    modes:
      - {name: single, cost: 1/h, mttf: 1y, repair: {distribution: fixed, value: 12min}}
      - {name: dual, cost: 5/h, mttf: 1y, repair: {distribution: fixed, value: 1min}}
