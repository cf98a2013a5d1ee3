# Outages are common and short, but one repair in a thousand takes hours.
version: 1
contract: {period: 30d, availability: 99.5%, penalty: 1500/min}
review: 12h
operators:
  - name: core
    modes:
      - {name: manual, cost: 1/h, mttf: 15d, repair: {distribution: weibull, mean: 5min, shape: 0.4}}
      - {name: automatic, cost: 2.5/h, mttf: 15d, repair: {distribution: exponential, mean: 2min}}
