"""The one definition of how operators in series fail, recover and pay.

Simulation, training and the environments all go through three kernels: `begin` a period,
`choose` a mode for an operator that `may_choose`, and `advance` to the next decision.
State is held in record arrays, so `state.operators["downtime"]` is `[period, operator]`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elbowroom.runtime import rng
from elbowroom.runtime.kernels import helper
from elbowroom.sla.model import Model
from elbowroom.sla.penalty import TOLERANCE_MINUTES, Floats, Penalty
from elbowroom.sla.repair import Family

Records = NDArray[Any]


def _record(floats: str, integers: str) -> np.dtype[Any]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields)


_MODE = _record("cost mttf lead term switch_cost scale spread cap shortest", "family first last")
# `booked` is all of the downtime that has been drawn, and `downtime` the part already past.
_PERIOD = _record("downtime booked down_until next_common outage outage_credits", "review recorded")
_OPERATOR = _record(
    "downtime booked down_until next_failure locked_until mode_cost switch_cost", "mode ordered"
)
_OUTAGE = _record("start added", "source")
_NO_ORDER = -1
_COMMON_STREAMS = 2**60


class System(NamedTuple):
    """A model as arrays."""

    times: Floats
    """The time of each review, and then of the period's end."""
    modes: Records
    """`[operator, mode]`, padded to the most modes of any operator."""
    mode_counts: NDArray[np.int64]
    repair_values: Floats
    """Empirical repair times; a mode's are those from its `first` to its `last`."""
    repair_cdf: Floats
    causes: Records
    """`[common cause]`, each like a mode."""
    cause_rates: Floats
    """Their failure rates, summed cumulatively."""
    parts: Floats
    """`[source, operator]`: the part of an outage for which each is down; see `Model.sources`."""
    edges: Floats
    counted: Floats
    """Those of the model's `coverage`; empty if all time counts."""
    outage_minutes: Floats
    outage_amounts: Floats
    """Those of the model's penalty."""


class State(NamedTuple):
    """Periods in progress, each standing at a review or at its end."""

    periods: Records
    """`[period]`: the `review` reached, and the customer's `downtime`, a union of outages.

    Only time that counts is downtime. `outage_credits` are owed for single outages, and are booked
    when an outage starts.
    """
    operators: Records
    """`[period, operator]`: own `downtime`, `mode`, and the `mode_cost` and `switch_cost` paid."""
    streams: rng.Streams
    """One for each period and operator, which gives policies common random numbers."""
    common_streams: rng.Streams
    """One for each period, for its failures in common."""
    outages: Records
    """`[period, slot]`, as far as `recorded`: each outage's `start` in counted time, its `source`,
    and the minutes that it `added` to the customer's downtime. The last takes any overflow."""


def system_of(model: Model) -> System:
    """Lay a model out for the kernels."""
    counts = np.array([len(operator.modes) for operator in model.sources], np.int64)
    modes, values, cdfs, used = np.zeros((len(counts), counts.max()), _MODE), [], [], 0
    for row, operator in enumerate(model.sources):
        for column, mode in enumerate(operator.modes):
            repair, first = mode.repair, used
            used += len(repair.values)
            modes[row, column] = (
                *(mode.cost_per_minute, mode.mttf_minutes, mode.lead_minutes, mode.term_minutes),
                *(operator.switch_cost, repair.scale, repair.spread, repair.cap_minutes),
                *(repair.shortest_minutes, repair.family, first, used - 1),
            )
            values.append(repair.values)
            cdfs.append(np.cumsum(repair.weights))
    count = len(model.operators)
    causes = modes[count:, 0].copy()
    return System(
        *(model.times, modes[:count], counts[:count], np.concatenate(values), np.concatenate(cdfs)),
        causes,
        np.cumsum(1 / causes["mttf"]),
        np.vstack([np.eye(count), *(cause.parts for cause in model.common)]),
        model.coverage.edges if model.coverage else np.empty(0),
        model.coverage.counted if model.coverage else np.empty(0),
        model.penalty.outage_minutes,
        model.penalty.outage_amounts,
    )


def new_state(
    system: System, periods: int, seed: int, first_period: int = 0, slots: int = 0
) -> State:
    """Return room for some periods of a seed, each of which must still `begin`.

    Each period records its outages in so many `slots`.
    """
    operators = len(system.modes)
    return State(
        np.zeros(periods, _PERIOD),
        np.zeros((periods, operators), _OPERATOR),
        rng.streams(seed, periods * operators, first_period * operators),
        rng.streams(seed, periods, _COMMON_STREAMS + first_period),
        np.zeros((periods, slots), _OUTAGE),
    )


owed = helper(Penalty.owed)
"""`owed(penalty, downtime_minutes)`, for kernels."""


@helper
def place(system: System, state: State, period: int, operator: int, mode: int, down: float) -> None:
    """Put an operator up, in a mode, with `down` minutes on its account and nothing yet paid."""
    party, now = state.operators[period, operator], system.times[state.periods[period].review]
    party.mode, party.ordered = mode, _NO_ORDER
    party.downtime = party.booked = down
    party.down_until = party.locked_until = party.mode_cost = party.switch_cost = 0.0
    wait = rng.exponential(state.streams, period * len(system.modes) + operator)
    party.next_failure = now + wait * system.modes[operator, mode].mttf


@helper
def _await_common(system: System, state: State, period: int, now: float) -> None:
    wait = math.inf
    if len(system.causes):
        wait = rng.exponential(state.common_streams, period) / system.cause_rates[-1]
    state.periods[period].next_common = now + wait


@helper
def begin(system: System, state: State, period: int, review: int, down: float) -> None:
    """Start at a review with `down` minutes of the customer's downtime; usually both are zero.

    Operators are up in their first modes and share that downtime equally; `place` changes that.
    """
    clock = state.periods[period]
    clock.review, clock.down_until, clock.recorded = review, 0.0, 0
    _await_common(system, state, period, system.times[review])
    clock.downtime = clock.booked = down
    clock.outage = clock.outage_credits = 0.0
    for operator in range(len(system.modes)):
        place(system, state, period, operator, 0, down / len(system.modes))


@helper
def ended(system: System, state: State, period: int) -> bool:
    """Return whether the period is over."""
    return state.periods[period].review == len(system.times) - 1


@helper
def may_choose(system: System, state: State, period: int, operator: int) -> bool:
    """Return whether an operator is up, with no order on its way and no term still to serve."""
    party, now = state.operators[period, operator], system.times[state.periods[period].review]
    return party.down_until <= now and party.locked_until <= now + TOLERANCE_MINUTES


@helper
def _take_effect(system: System, party: Any, operator: int, now: float) -> None:
    old, new = system.modes[operator, party.mode], system.modes[operator, party.ordered]
    # What is left of an exponential wait is exponential, so it is rescaled and not drawn again.
    party.next_failure = now + (party.next_failure - now) * (new.mttf / old.mttf)
    party.mode, party.ordered = party.ordered, _NO_ORDER
    party.locked_until = now + max(new.term, 2 * TOLERANCE_MINUTES)


@helper
def choose(system: System, state: State, period: int, operator: int, mode: int) -> None:
    """Order a mode, at once or after its lead time. Nothing happens unless `may_choose`."""
    party, now = state.operators[period, operator], system.times[state.periods[period].review]
    if mode != party.mode and may_choose(system, state, period, operator):
        new = system.modes[operator, mode]
        party.switch_cost += new.switch_cost
        party.ordered, party.locked_until = mode, now + new.lead
        if new.lead == 0.0:
            _take_effect(system, party, operator, now)


@helper
def draw_repair(system: System, mode: Any, streams: rng.Streams, stream: int) -> float:
    """Draw the length of an outage in a mode."""
    if mode.family == Family.LOGNORMAL:
        minutes = mode.scale * math.exp(mode.spread * rng.normal(streams, stream))
    elif mode.family == Family.NORMAL:
        minutes = mode.scale + mode.spread * rng.normal(streams, stream)
    elif mode.family == Family.WEIBULL:
        minutes = mode.scale * rng.exponential(streams, stream) ** mode.spread
    else:
        cdf = system.repair_cdf[mode.first : mode.last]
        minutes = system.repair_values[mode.first + count_below(cdf, rng.uniform(streams, stream))]
    minutes = min(minutes, mode.cap)
    return max(minutes, 0.0) if minutes >= mode.shortest - TOLERANCE_MINUTES else 0.0


@helper
def count_below(ascending: NDArray[Any], value: float) -> int:
    """Return how many entries are less than a value, by a search that has no branch to miss."""
    base, size = 0, len(ascending)
    while size > 0:
        half = (size + 1) // 2
        base += half * (ascending[base + half - 1] < value)
        size -= half
    return base


@helper
def _counted_by(system: System, time: float) -> float:
    piece = count_below(system.edges[1:-1], time)
    into = time - system.edges[piece]
    return system.counted[piece] + min(into, system.counted[piece + 1] - system.counted[piece])


@helper
def _counted(system: System, until: float, minutes: float) -> float:
    """Return how many count of the minutes before a time; none if they are negative."""
    if len(system.edges) == 0 or minutes <= 0.0:
        return max(minutes, 0.0)
    return _counted_by(system, until) - _counted_by(system, until - minutes)


@helper
def _outage_credit(system: System, minutes: float) -> float:
    return system.outage_amounts[count_below(system.outage_minutes, minutes - TOLERANCE_MINUTES)]


@helper
def _book(
    system: System, state: State, period: int, source: int, start: float, minutes: float
) -> None:
    """Add to the customer's downtime the part of an outage that no earlier one covers."""
    clock, slots = state.periods[period], state.outages.shape[1]
    added = _counted(system, start + minutes, minutes - max(clock.down_until - start, 0.0))
    if len(system.outage_minutes):
        before = clock.outage if start <= clock.down_until else 0.0
        clock.outage = before + added
        clock.outage_credits += _outage_credit(system, clock.outage) - _outage_credit(
            system, before
        )
    clock.booked += added
    clock.down_until = max(clock.down_until, start + minutes)
    if clock.recorded < slots:
        outage = state.outages[period, clock.recorded]
        outage.start, outage.added, outage.source = _counted(system, start, start), added, source
        clock.recorded += 1
    elif slots:
        state.outages[period, slots - 1].added += added


@helper
def _fail_together(system: System, state: State, period: int) -> None:
    """Start the next outage of a common cause. An operator's own failure waits while it is down."""
    start, streams, rates = (
        state.periods[period].next_common,
        state.common_streams,
        system.cause_rates,
    )
    cause = count_below(rates[:-1], rng.uniform(streams, period) * rates[-1])
    minutes = draw_repair(system, system.causes[cause], streams, period)
    minutes, source = min(minutes, system.times[-1] - start), len(system.modes) + cause
    for operator in range(len(system.modes)):
        party, own = state.operators[period, operator], minutes * system.parts[source, operator]
        added = own - max(party.down_until - start, 0.0)
        if added > 0.0:
            party.booked += _counted(system, start + own, added)
            party.next_failure += added
            party.down_until = start + own
    _book(system, state, period, source, start, minutes)
    _await_common(system, state, period, start + minutes)


@helper
def fail(system: System, state: State, period: int, operator: int) -> None:
    """Start an operator's next outage, book it, and draw the failure after it."""
    party = state.operators[period, operator]
    mode, stream = system.modes[operator, party.mode], period * len(system.modes) + operator
    start = party.next_failure
    minutes = min(draw_repair(system, mode, state.streams, stream), system.times[-1] - start)
    party.booked += _counted(system, start + minutes, minutes)
    party.down_until = start + minutes
    party.next_failure = party.down_until + mode.mttf * rng.exponential(state.streams, stream)
    _book(system, state, period, operator, start, minutes)


@helper
def _first_to_fail(state: State, period: int) -> tuple[int, float]:
    """Return the operator that fails next, or -1 for a common cause, and when."""
    first, when = -1, state.periods[period].next_common
    for operator in range(state.operators.shape[1]):
        if state.operators[period, operator].next_failure < when:
            first, when = operator, state.operators[period, operator].next_failure
    return first, when


@helper
def _run(system: System, state: State, period: int, review: int) -> None:
    """Run to a review, or only to the one after the first outage, taking outages in order."""
    clock = state.periods[period]
    operator, when = _first_to_fail(state, period)
    if review > clock.review + 1 and when < system.times[review]:
        review = max(min(int(when / system.times[1]) + 1, review), clock.review + 1)
    before, now = system.times[clock.review], system.times[review]
    while when < now:
        if operator < 0:
            _fail_together(system, state, period)
        else:
            fail(system, state, period, operator)
        operator, when = _first_to_fail(state, period)
    clock.review = review
    clock.downtime = clock.booked - _counted(system, clock.down_until, clock.down_until - now)
    for operator in range(len(system.modes)):
        party = state.operators[period, operator]
        party.downtime = party.booked - _counted(system, party.down_until, party.down_until - now)
        party.mode_cost += system.modes[operator, party.mode].cost * (now - before)


@helper
def advance(system: System, state: State, period: int, quiet_until: int) -> None:
    """Move on to the next review at which some operator may choose, or to the period's end.

    A caller that would change nothing before the review `quiet_until` unless an outage starts
    may pass it, and those reviews are jumped. Pass 0 to stop at every one.
    """
    clock, operators = state.periods[period], len(system.modes)
    for operator in range(operators):
        party, now = state.operators[period, operator], system.times[clock.review]
        if party.down_until > now or party.locked_until > now + 3 * TOLERANCE_MINUTES:
            quiet_until = 0
    while not ended(system, state, period):
        _run(system, state, period, max(quiet_until, clock.review + 1))
        quiet_until, deciding = 0, False
        for operator in range(operators):
            party = state.operators[period, operator]
            if may_choose(system, state, period, operator):
                if party.ordered == _NO_ORDER:
                    deciding = True
                elif not ended(system, state, period):
                    _take_effect(system, party, operator, system.times[clock.review])
        if deciding:
            return
