version: 1
name: api
sli:
  errors: sum by (path) (rate(bad_total[{{.window}}]))
  total: sum by (path) (rate(all_total[{{.window}}]))
contract: {period: month, availability: 99.9%, penalty: 400/min}
operators:
  - name: core
    modes:
      - {name: cold, cost: 4/h, mttf: 7d, repair: {distribution: exponential, mean: 10min}}
      - {name: hot, cost: 10/h, mttf: 7d, repair: {distribution: exponential, mean: 1min}}
