"""The scales of a scenario, taken from a few thousand periods played in each mode.

This is what lets one set of defaults serve budgets from seconds to days. It uses no solver.
"""

from dataclasses import dataclass

import numpy as np

from elbowroom.sla.learning.periods import Periods, Practice
from elbowroom.sla.model import Model
from elbowroom.sla.penalty import Floats

_MOST_PERIODS = 20_000
_MOST_FAILURES = 2_000_000
_CELLS = 48
_BINS_PER_CELL = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """What matters in a scenario, and how large it is."""

    failures: float
    """The most that any mode expects in a period."""
    cheapest_per_minute: float
    cost_scale: float
    """About what a period costs beyond the cheapest mode's running cost."""
    thresholds: Floats
    """Those of the penalty that some mode passes."""
    edges: Floats
    """Zero, then downtimes that cut the bands below `thresholds` into cells."""
    fine_edges: Floats
    """Bins for writing out a smooth policy, up to all the downtime that the worst mode runs up."""


def survey(model: Model) -> Survey:
    """Play whole periods in each mode."""
    modes = model.operator.modes
    failures = model.period_minutes / min(mode.mttf_minutes for mode in modes)
    rates = [mode.cost_per_minute for mode in modes]
    count = int(min(_MOST_PERIODS, _MOST_FAILURES / (1 + failures)))
    periods = Periods(
        model, count, Practice(model.reviews, model.reviews, rebate_per_minute=min(rates))
    )
    costs, downtimes = [], []
    for mode in range(len(modes)):
        periods.reset(0)
        standing, cost, _ = periods.step(np.full(count, mode, np.int32), linger=True)
        costs.append(cost.mean())
        downtimes.append(standing.downtime_minutes)
    worst = max(downtimes, key=np.mean)
    edges = [np.zeros(1)]
    thresholds: list[float] = []
    for threshold in model.penalty.thresholds:
        if (chance := max((downtime > threshold).mean() for downtime in downtimes)) == 0:
            break
        lower = thresholds[-1] if thresholds else 0.0
        # Where downtime is predictable, the policy turns on a small share of the band.
        sharpness = np.clip((threshold - lower) / (3 * worst.std() + 1e-9), 1, 4)
        edges.append(np.linspace(lower, threshold, 2 + int(_CELLS * sharpness * chance**0.25)))
        thresholds.append(threshold)
    cost_scale = max(min(costs), 0.1 * (max(rates) - min(rates)) * model.period_minutes) or 1.0
    cuts = np.unique(np.concatenate(edges))
    fine = np.interp(np.arange(0, len(cuts), 1 / _BINS_PER_CELL), np.arange(len(cuts)), cuts)
    tail = np.linspace(cuts[-1], max(worst.max(), cuts[-1]), _CELLS // 2)
    fine = np.unique(np.concatenate([fine, tail, model.penalty.thresholds]))
    return Survey(failures, min(rates), cost_scale, np.array(thresholds), cuts, fine)
