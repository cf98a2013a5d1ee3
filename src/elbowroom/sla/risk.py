"""The cheapest policy that can be found under a limit on the chance of a breach.

Putting a price on a breach gives the policies on the lower hull of cost against risk. The search
closes in on the two that straddle the limit, and then tries following one up to some review and
the other after it. A lottery between the two could be cheaper still, but no one would run it.
"""

from collections.abc import Iterable

import numpy as np

from elbowroom import units
from elbowroom.errors import InputError
from elbowroom.sla.policy import Policy
from elbowroom.sla.solver import Evaluation, Optimum, Solver

_MOST_PRICES = 30


def _spliced(early: Policy, late: Policy, review: int) -> Policy:
    edges = np.union1d(early.edges, late.edges)
    inside = np.append(edges, np.inf)
    parts = early.cells[:review, :, early.bins(inside)], late.cells[review:, :, late.bins(inside)]
    return Policy.from_modes(early.model, edges, np.concatenate(parts))


def _splices(solver: Solver, risky: Policy, safe: Policy, limit: float) -> Iterable[Evaluation]:
    """Bisect for the longest stretch of the risky policy, at either end, that keeps the limit."""
    reviews = risky.model.reviews
    for early, late, kept, broken in (risky, safe, 0, reviews), (safe, risky, reviews, 0):
        while abs(kept - broken) > max(1, reviews // 64):
            middle = (kept + broken) // 2
            tried = solver.evaluate(_spliced(early, late, middle))
            kept, broken = (middle, broken) if tried.breach_probability <= limit else (kept, middle)
            yield tried


def cheapest_within(optimum: Optimum, limit: float, rivals: Iterable[Evaluation]) -> Evaluation:
    """Return the cheapest non-random policy found within the limit, `rivals` included."""
    solver, risky = optimum.solver, optimum.evaluation
    if risky.breach_probability <= limit:
        return risky
    tried = [rival for rival in rivals if not rival.policy.is_random]
    overriding = 1e9 * (max(rival.expected_cost for rival in tried) + 1)
    tried.append(solver.evaluate(solver.optimise(overriding).policy))
    safe = min(tried, key=lambda each: each.breach_probability)
    if safe.breach_probability > limit:
        raise InputError(
            f"{solver.problem.model.source}: no policy keeps the chance of a breach within "
            f"{limit * 100:g}%; the least possible is {safe.breach_probability * 100:.4g}%, at a "
            f"cost of {units.show_money(safe.expected_cost)}. "
            "Raise --max-breach, or add a safer mode"
        )
    for _ in range(_MOST_PRICES):
        gap = safe.expected_cost - risky.expected_cost
        if gap <= 1e-4 * safe.expected_cost:
            break
        price = gap / (risky.breach_probability - safe.breach_probability)
        found = solver.evaluate(solver.optimise(price).policy)
        tried.append(found)
        if not safe.breach_probability < found.breach_probability < risky.breach_probability:
            tried += _splices(solver, risky.policy, safe.policy, limit)
            break
        safe, risky = (found, risky) if found.breach_probability <= limit else (safe, found)
    within = (each for each in tried if each.breach_probability <= limit)
    return min(within, key=lambda each: each.expected_cost)
