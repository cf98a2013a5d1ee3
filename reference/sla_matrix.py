"""One operator's problem as a transition matrix, for QuantEcon's `backward_induction`.

Outages are taken as instant, which is good to 0.1% at three nines, and repairs as lognormal.
"""

import warnings
from typing import Any

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import linalg, sparse, stats

from reference.sla_simpy import service_of


def _added_downtime(mode: Any, review: float, step: float, points: int) -> np.ndarray:
    """Return the law of one review's downtime, by Panjer's recursion."""
    variance = np.log(1 + (mode.repair.sd / mode.repair.mean) ** 2)
    repair = stats.lognorm(np.sqrt(variance), scale=mode.repair.mean * np.exp(-variance / 2))
    single = np.diff(repair.cdf((np.arange(points + 1) - 0.5) * step))
    failures, law = review / mode.mttf, np.zeros(points)
    law[0] = np.exp(-failures * (1 - single[0]))
    for total in range(1, points):
        sizes = np.arange(1, total + 1)
        law[total] = failures / total * (sizes * single[sizes]) @ law[total - sizes]
    return law


def decision_problem(
    scenario: Any, step: float, points: int, as_sparse: bool = False
) -> tuple[DiscreteDP, int, np.ndarray]:
    """Return the problem, its number of reviews and its closing values. No switching cost."""
    service, modes = service_of(scenario), scenario.operators[0].modes
    moves = np.stack(
        [
            np.triu(linalg.toeplitz(_added_downtime(mode, service.review, step, points)))
            for mode in modes
        ],
        axis=1,
    )
    moves[..., -1] += 1 - moves.sum(axis=2)
    rewards = np.tile([-mode.cost * service.review for mode in modes], (points, 1))
    sides = [np.arange(points) * step + shift for shift in (-step / 2, step / 2)]
    closing = -np.mean([list(map(service.penalty, side)) for side in sides], axis=0)
    with warnings.catch_warnings(action="ignore"):  # it warns that there is no discounting
        if as_sparse:
            states, actions = np.divmod(np.arange(rewards.size), len(modes))
            rows = sparse.csr_matrix(moves.reshape(-1, points))
            problem = DiscreteDP(rewards.ravel(), rows, 1.0, states, actions)
        else:
            problem = DiscreteDP(rewards, moves, 1.0)
    return problem, round(service.period / service.review), closing
