# An elbowroom scenario. The figures are invented: put in your own, then run
#   elbowroom sla plan THIS-FILE --report plan.html
# For completion in an editor, run `elbowroom sla schema > sla.schema.json` and add a line
# "# yaml-language-server: $schema=sla.schema.json".
version: 1

contract:
  period: 30d               # or month, quarter or year, with a timezone
  availability: 99.9%       # or budget: 43.2min
  fee: 80000                # what the customer pays for a period, in any one currency
  credits:                  # the largest that applies is owed; or penalty: 400/min, with a cap
    - {below: 99.9%, credit: 10%}
    - {below: 99.5%, credit: 30%}

review: 1h                  # how often the mode may change

operators:                  # list several for a chain in series
  - name: edge
    switch_cost: 0          # the charge for each change of mode
    # To take mttf and repair from an outage log, leave them out of the modes and add:
    # history: {file: outages.csv, start: start, end: end}
    modes:                  # a period starts in the first
      - name: single-site
        cost: 3/h           # paid up or down
        mttf: 8d            # mean time up between failures
        # normal, lognormal or weibull (mean, sd); exponential or fixed (mean); empirical (values)
        repair: {distribution: lognormal, mean: 12min, sd: 9min}
      - name: dual-site
        cost: 9/h
        mttf: 8d
        repair: {distribution: lognormal, mean: 90s, sd: 60s}
        # lead_time: 4h     # an order takes this long to come into effect
        # min_term: 2d      # and then stays for at least this long
