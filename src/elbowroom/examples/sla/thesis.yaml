# The single operator of the SLA thesis, with the parameters of its appendix.
# Money is in thousands.
version: 1
contract: {period: 300w, budget: 0.2min, penalty: 25/min}
review: 30w
operators:
  - name: operator
    modes:
      - name: cheap
        cost: 0.01/min
        mttf: 500000min
        repair: {distribution: normal, mean: 1min, sd: 0.01min}
      - name: expensive
        cost: 0.012/min
        mttf: 500000min
        repair: {distribution: normal, mean: 0.1min, sd: 0.01min}
