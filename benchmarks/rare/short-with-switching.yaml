# There are 720 equal outages a period, and a change of mode costs 3% of the optimum.
version: 1
contract: {period: 30d, availability: 99.9%, fee: 60000, credits: [{below: 99.9%, credit: 25%}]}
review: 1h
operators:
  - name: radio
    switch_cost: 30
    modes:
      - {name: cold, cost: 1/h, mttf: 1h, repair: {distribution: fixed, value: 4s}}
      - {name: hot, cost: 5/h, mttf: 1h, repair: {distribution: fixed, value: 0.5s}}
