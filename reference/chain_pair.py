"""Two operators by plain dynamic programming over both of their accounts.

It shares no code with the package's solvers or market, and is their oracle. Outages are instant
and lognormal, the penalty is linear, and budget is traded once, at the close.
"""

import itertools
from typing import Any

import numpy as np
from scipy import linalg, stats


def _review_matrix(mode: Any, points: Any, minutes: float) -> Any:
    """Return the chance of moving between downtimes in a review; the last point absorbs."""
    variance = np.log1p((mode.repair.sd / mode.repair.mean) ** 2)
    law = stats.lognorm(np.sqrt(variance), scale=mode.repair.mean * np.exp(-variance / 2))
    single = np.diff(law.cdf(points + points[1] / 2), prepend=0.0)
    jump = np.triu(linalg.toeplitz(single))
    jump[:, -1] += 1 - jump.sum(axis=1)
    return linalg.expm((jump - np.eye(len(points))) * minutes / mode.mttf)


def _closing_costs(scenario: Any, points: Any, budget: float) -> Any:
    rate, lot, fee = scenario.contract.penalty, scenario.trading.lot, scenario.trading.fee
    over = np.array(np.meshgrid(points, points, indexing="ij")) - budget / 2
    short, spare = np.maximum(over, 0).sum(axis=0), np.maximum(-over, 0).sum(axis=0)
    if lot:
        spare = np.floor(spare / lot) * lot
    return np.minimum(rate * short, rate * np.maximum(short - spare, 0) + fee)


def least_cost(scenario: Any, steps: int = 120) -> float:
    """Return the least expected cost of trading from an equal split, with `steps` to the budget."""
    period, review = scenario.contract.period_minutes, scenario.review
    budget = period * (1 - scenario.contract.availability)
    points = np.arange(3 * steps) * budget / (steps + 0.5)
    first, second = scenario.operators
    moves = [[_review_matrix(m, points, review) for m in each.modes] for each in (first, second)]
    pairs = list(itertools.product(range(len(first.modes)), range(len(second.modes))))
    values = dict.fromkeys(pairs, _closing_costs(scenario, points, budget))
    for _ in range(round(period / review)):
        ahead = {
            (a, b): (first.modes[a].cost + second.modes[b].cost) * review
            + moves[0][a] @ values[a, b] @ moves[1][b].T
            for a, b in pairs
        }
        values = {
            (a, b): np.min(
                [
                    ahead[c, d] + first.switch_cost * (a != c) + second.switch_cost * (b != d)
                    for c, d in pairs
                ],
                axis=0,
            )
            for a, b in pairs
        }
    return float(values[0, 0][0, 0])
