# A service known by its outage log, which may pay for a standby that cuts outages short.
# The log is simulated and the contract invented.
version: 1
contract:
  period: month
  timezone: UTC
  availability: 99.8%
  fee: 60000
  credits:
    - {below: 99.8%, credit: 10%}
    - {below: 99.5%, credit: 25%}
review: 1h
operators:
  - name: checkout
    history:
      file: logged-outages.csv
      where: {impact: major}
    modes:
      - {name: plain, cost: 0/h}
      - {name: standby, cost: 5/h, repair: {cap: 3min}}
