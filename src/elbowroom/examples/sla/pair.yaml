# Two operators that review daily: the case for learning to trade. The figures are invented.
version: 1
contract:
  period: 30d
  availability: 99.85%
  penalty: 400/min
review: 1d
operators:
  - name: access
    modes:
      - {name: basic, cost: 3/h, mttf: 6d, repair: {distribution: lognormal, mean: 9min, sd: 7min}}
      - {name: protected, cost: 8/h, mttf: 6d, repair: {distribution: lognormal, mean: 2min, sd: 1min}}
  - name: backhaul
    modes:
      - {name: basic, cost: 2/h, mttf: 12d, repair: {distribution: lognormal, mean: 15min, sd: 12min}}
      - {name: protected, cost: 8/h, mttf: 12d, repair: {distribution: lognormal, mean: 2min, sd: 2min}}
