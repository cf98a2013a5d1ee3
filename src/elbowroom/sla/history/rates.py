"""Fitting a failure rate and repair times to outages, with recent history weighing more."""

import math
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from elbowroom.sla.history.outages import Floats, Outages
from elbowroom.sla.instants import local_time

PRIOR_OUTAGES = 0.5
"""The whole window's rate counts as this many recent outages, so a quiet spell proves little."""

REPAIR_MEMORY = 4
"""Repair times drift more slowly than failure rates, so their half-life is this much longer."""


@dataclass(frozen=True)
class Fit:
    """What a window of a log says about failures and repairs."""

    outages: int
    downtime_minutes: float
    up_minutes: float
    mttf_minutes: float
    """Time up over the number of outages, both weighted by age; infinite with no outage."""
    since: datetime
    until: datetime
    half_life_minutes: float
    evidence_outages: float
    """The outages counted by their weights, with the prior's."""
    evidence_minutes: float
    """The time up, counted likewise."""
    repair_minutes: Floats = field(repr=False)
    """The downtime of each outage, in the order in which they came."""
    repair_weights: Floats = field(repr=False)
    """Their probabilities, which sum to 1."""
    later: "Fit | None" = field(default=None, repr=False)
    """The plain fit of the log's rows after `until`, if it has any."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    """What was left out of the log, and why."""


def fit_outages(outages: Outages, since: float, until: float, half_life_minutes: float) -> Fit:
    """Fit the outages from `since` to `until`. A moment of age `a` weighs 2^(-a / half-life)."""
    inside = outages.clip(since, until)
    _, ends, minutes = inside.each()
    decay = math.log(2) / (half_life_minutes * 60)

    def weighted_minutes(starts: Floats | float, ends: Floats | float) -> Floats:
        length = np.subtract(ends, starts)
        weighted = -np.expm1(-decay * length) / decay if decay else length
        return np.exp(decay * np.subtract(ends, until)) * weighted / 60

    up = max((until - since) / 60 - inside.downtime_minutes, 0.0)
    recent_down = weighted_minutes(inside.starts, inside.ends) @ inside.levels
    recent_up = max(float(weighted_minutes(since, until) - recent_down), 0.0)
    evidence = float(np.exp(decay * (ends - until)).sum()) + PRIOR_OUTAGES
    exposure = recent_up + PRIOR_OUTAGES * up / len(ends) if len(ends) else up
    # Relative to the last outage, so that a long quiet spell cannot make them all zero.
    weights = np.exp(decay / REPAIR_MEMORY * (ends - ends[-1:]))
    return Fit(
        outages=len(minutes),
        downtime_minutes=inside.downtime_minutes,
        up_minutes=up,
        mttf_minutes=exposure / evidence if len(ends) else math.inf,
        since=local_time(since),
        until=local_time(until),
        half_life_minutes=half_life_minutes,
        evidence_outages=evidence,
        evidence_minutes=exposure,
        repair_minutes=minutes,
        repair_weights=weights / weights.sum(),
    )
