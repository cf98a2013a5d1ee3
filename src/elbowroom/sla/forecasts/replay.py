"""Replaying a policy against the outages that really happened, by the rules of the simulator."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from elbowroom.sla.forecasts.forecast import survival
from elbowroom.sla.model import Model, ModeModel, Start
from elbowroom.sla.penalty import TOLERANCE_MINUTES, Floats
from elbowroom.sla.repair import Repair
from elbowroom.sla.scenario import Mode

Chooser = Callable[[Start], tuple[int, float]]
"""Gives the next mode, and the elapsed time until which only an outage could change that."""


class Incidents(NamedTuple):
    """The outages that a mode would have met, in order, in minutes since 1970."""

    starts: Floats
    minutes: Floats


class Replayed(NamedTuple):
    """One period under one policy."""

    cost: float
    breached: bool
    down_until: float
    """When its last outage ended, which may be in a later period."""


def _draw(repair: Repair, count: int, generator: np.random.Generator) -> Floats:
    lengths = np.r_[0, np.geomspace(1e-4, 1e4, 20_000) * max(repair.mean_minutes, 1e-9)]
    places = np.searchsorted(1 - survival(repair, lengths), generator.random(count))
    return lengths[np.minimum(places, len(lengths) - 1)]


def incidents_in(
    spec: Mode,
    mode: ModeModel,
    logged: Incidents,
    span: tuple[float, float],
    generator: np.random.Generator,
) -> Incidents:
    """Return the log's outages as a mode changes them. Its own `mttf` or `repair` is simulated."""
    starts, minutes = logged
    if spec.mttf:
        count = generator.poisson((span[1] - span[0]) / spec.mttf)
        starts = np.sort(generator.uniform(*span, count))
    if spec.mttf or not spec.repair.from_history:
        return Incidents(starts, _draw(mode.repair, len(starts), generator))
    if spec.repair.scale != 1 or spec.repair.cap is not None:
        minutes = np.minimum(minutes * spec.repair.scale, mode.repair.cap_minutes)
        minutes = minutes * (minutes >= mode.repair.shortest_minutes - TOLERANCE_MINUTES)
    return Incidents(starts, minutes)


def replay(
    model: Model, incidents: Sequence[Incidents], choose: Chooser, opened: float, down_until: float
) -> Replayed:
    """Replay the period that opens at a minute since 1970, perhaps during an outage."""
    operator, reviews = model.operator, model.times.tolist()
    times = (opened + model.times).tolist()
    mode, ordered, locked_until, cost = 0, None, -math.inf, 0.0

    def counted(start: float, minutes: float) -> float:
        minutes = max(min(minutes, times[-1] - start), 0.0)
        if model.coverage is None:
            return minutes
        return float(model.counted_by(start - opened + minutes) - model.counted_by(start - opened))

    lengths = [booked := counted(opened, down_until - opened)]
    review = 0
    while review < len(reviews) - 1:
        elapsed, steady_until = reviews[review], 0.0
        if down_until <= times[review] and locked_until <= elapsed + TOLERANCE_MINUTES:
            if ordered is None:
                new, steady_until = choose(Start(elapsed, booked, mode))
                if new != mode:
                    ordered, locked_until = new, elapsed + operator.modes[new].lead_minutes
                    cost, steady_until = cost + operator.switch_cost, 0.0
            if ordered is not None and locked_until <= elapsed + TOLERANCE_MINUTES:
                mode, ordered = ordered, None
                locked_until = elapsed + operator.modes[mode].term_minutes
        # Jump to the first review at which the choice may differ.
        starts, minutes = incidents[mode]
        index = int(starts.searchsorted(times[review]))
        after_next = bisect_right(times, starts[index]) if index < len(starts) else len(times)
        steady = bisect_left(reviews, steady_until - TOLERANCE_MINUTES)
        later = max(min(steady, after_next, len(reviews) - 1), review + 1)
        cost += operator.modes[mode].cost_per_minute * (times[later] - times[review])
        while index < len(starts) and starts[index] < times[later]:
            if starts[index] >= down_until:
                down_until = starts[index] + minutes[index]
                lengths.append(counted(starts[index], minutes[index]))
                booked += lengths[-1]
            index += 1
        review = later
    cost += model.penalty.owed_for(lengths)
    return Replayed(cost, bool(model.penalty.breached(booked)), down_until)
