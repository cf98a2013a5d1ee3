# Protection takes two days to order, has a minimum term and a switching cost.
version: 1
contract: {period: 30d, availability: 99.9%, fee: 600000, credits: [{below: 99.9%, credit: 50%}]}
review: 6h
operators:
  - name: core
    switch_cost: 200
    modes:
      - {name: single, cost: 1/h, mttf: 1y, repair: {distribution: lognormal, mean: 20min, sd: 12min}}
      - {name: dual, cost: 5/h, mttf: 1y, repair: {distribution: fixed, value: 1min}, lead_time: 2d, min_term: 3d}
