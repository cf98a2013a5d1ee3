"""Fitting a failure rate and repair times to a log, with recent history weighing more."""

import math
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from elbowroom.errors import InputError
from elbowroom.sla.calendar import Calendar
from elbowroom.sla.history.log import Log, read_log
from elbowroom.sla.history.outages import Floats, Outages
from elbowroom.sla.history.spec import History
from elbowroom.sla.instants import local_time


@dataclass(frozen=True)
class Fit:
    """What a window of a log says about failures and repairs."""

    outages: int
    downtime_minutes: float
    mttf_minutes: float
    """Time up over the number of outages, both weighted by age; infinite with no outage."""
    since: datetime
    until: datetime
    half_life_minutes: float
    weighted_outages: float
    """The outages counted by their weights: the evidence behind the fit."""
    weighted_up_minutes: float
    repair_minutes: Floats = field(repr=False)
    """The downtime of each outage, in the order in which they came."""
    repair_weights: Floats = field(repr=False)
    """Their probabilities, which sum to 1."""


def fit_outages(outages: Outages, since: float, until: float, half_life_minutes: float) -> Fit:
    """Fit the outages from `since` to `until`. A moment of age `a` weighs 2^(-a / half-life)."""
    inside = outages.clip(since, until)
    _, ends, minutes = inside.each()
    decay = math.log(2) / (half_life_minutes * 60)

    def weighted_minutes(starts: Floats | float, ends: Floats | float) -> Floats:
        length = np.subtract(ends, starts)
        weighted = -np.expm1(-decay * length) / decay if decay else length
        return np.exp(decay * np.subtract(ends, until)) * weighted / 60

    down = (weighted_minutes(inside.starts, inside.ends) * inside.levels).sum()
    up = max(float(weighted_minutes(since, until) - down), 0.0)
    weights = np.exp(decay * (ends - ends[-1:]))  # relative to the last, so never all zero
    evidence = float(np.exp(decay * (ends - until)).sum())
    return Fit(
        outages=len(minutes),
        downtime_minutes=inside.downtime_minutes,
        mttf_minutes=up / evidence if evidence else math.inf,
        since=local_time(since),
        until=local_time(until),
        half_life_minutes=half_life_minutes,
        weighted_outages=evidence,
        weighted_up_minutes=up,
        repair_minutes=minutes,
        repair_weights=weights / weights.sum(),
    )


def fitted_window(log: Log) -> tuple[float, float]:
    """Return `since` and `until`, which default to the span of the log's rows."""
    since, until = log.history.window
    first, last = log.span or (math.inf, -math.inf)
    since, until = since if since > -math.inf else first, until if until < math.inf else last
    if until <= since:
        cause = "no time between `since` and `until`" if log.rows > 1 else "no outages to fit"
        raise InputError(
            f"{log.history.file}: holds {cause}; give a log that covers some time, "
            "or each mode's own `mttf` and `repair`"
        )
    return since, until


def fit_log(log: Log, calendar: Calendar | None = None) -> Fit:
    """Fit a log's own window, which may hold no outage."""
    fit = fit_outages(log.closed().counted(calendar), *fitted_window(log), log.history.half_life)
    if fit.weighted_up_minutes < 1e-6:
        raise InputError(
            f"{log.history.file}: shows no time up, so no failure rate; "
            "say when the log was kept with --since and --until (`since:`, `until:`)"
        )
    return fit


def fit_history(history: History, calendar: Calendar | None = None) -> Fit:
    """Read and fit a scenario's log, counting only what the contract's calendar counts."""
    log = read_log(history)
    fit = fit_log(log, calendar)
    if not fit.outages:
        mend = "widen `where`, `since` and `until`, or give each mode its own `mttf` and `repair`"
        raise InputError(
            "\n".join([f"{history.file}: no outage is left to fit; {mend}", *log.notes])
        )
    return fit
