# A service that is down whenever one of its suppliers is. Each is known only by its outage log
# and by the contract that we hold with it. The logs are simulated and the contracts invented.
version: 1
contract:                         # ours, with the customer
  period: month
  availability: 99.7%
  fee: 120000
  credits:
    - {below: 99.7%, credit: 10%}
    - {below: 99.3%, credit: 25%}
review: 1d
operators:
  - name: cloud
    share: 45%
    history: {file: suppliers-cloud.csv, half_life: none}
    contract:                     # theirs, with us
      period: month
      availability: 99.8%
      fee: 18000
      credits:
        - {below: 99.8%, credit: 10%}
        - {below: 99%, credit: 30%}
  - name: carrier
    share: 40%
    history: {file: suppliers-carrier.csv, half_life: none}
    contract:
      period: month
      availability: 99.85%
      penalty: 20/min
      cap: 3000
  - name: payments
    share: 15%
    history: {file: suppliers-payments.csv, half_life: none}
    contract:
      period: month
      availability: 99.9%
      fee: 4000
      credits:
        - {below: 99.9%, credit: 10%}
