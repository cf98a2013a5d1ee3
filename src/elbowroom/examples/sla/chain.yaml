# Three operators in series under one promise to the customer. The figures are invented.
version: 1
contract:
  period: 30d
  availability: 99.8%
  penalty: 400/min
review: 1h
# trading: {lot: 5min, fee: 50}   # by default budget changes hands in any amount, for no fee
operators:
  - name: access
    share: 40%                    # its opening share of the budget; equal by default
    modes:
      - {name: basic, cost: 3/h, mttf: 6d, repair: {distribution: lognormal, mean: 9min, sd: 7min}}
      - {name: protected, cost: 8/h, mttf: 6d, repair: {distribution: lognormal, mean: 2min, sd: 1min}}
  - name: backhaul
    share: 30%
    modes:
      - {name: basic, cost: 2/h, mttf: 12d, repair: {distribution: lognormal, mean: 15min, sd: 12min}}
      - {name: protected, cost: 8/h, mttf: 12d, repair: {distribution: lognormal, mean: 2min, sd: 2min}}
  - name: edge
    share: 30%
    modes:
      - {name: basic, cost: 3/h, mttf: 4d, repair: {distribution: lognormal, mean: 3min, sd: 2min}}
      - {name: protected, cost: 5/h, mttf: 8d, repair: {distribution: lognormal, mean: 1min, sd: 30s}}
