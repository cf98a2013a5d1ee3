"""What each kind of traffic is given: a few numbers, which training searches.

A dial is a power of two, or a slope on that power. It is named for the knob that it serves, then
for the kind of traffic or the slope.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from elbowroom.buffer.device import Floats, Layout

KINDS = ("quiet", "bursty", "overloaded", "short_loop", "long_loop")
"""The last two are senders that back off, and need little buffer or much."""
QUIET, BURSTY, OVERLOADED, SHORT_LOOP, LONG_LOOP = range(len(KINDS))

Dials = Mapping[str, float]

START: Dials = {
    # The rule's two values of α.
    "alpha.bursty": 3,
    "alpha.overloaded": -4,
    "alpha.short_loop": 3,
    "alpha.long_loop": 3,
    "alpha.bursty.size": 0,
    "alpha.overloaded.size": 0,
    "alpha.priority": 1,
    "alpha.sharpness": 0,
    # Reservations beside α.
    "beside.overloaded": -7,
    "beside.short_loop": -5,
    "beside.long_loop": -4,
    "beside.overloaded.size": 0,
    # Reservations on a device that has no other knob.
    "reserved.quiet": -5,
    "reserved.bursty": 0,
    "reserved.overloaded": -5,
    "reserved.short_loop": -3,
    "reserved.long_loop": -1,
    "reserved.crowd": -2,
    # Hard limits, relative to a bursty queue's.
    "limit.quiet": -7,
    "limit.overloaded": -7,
    "limit.short_loop": -2,
    "limit.long_loop": 0,
    "limit.priority": 0,
}


def serving(layout: Layout) -> tuple[str, ...]:
    """Return the first words of the dials that a device uses."""
    if "limit" in layout.knobs:
        return ("limit",)
    if "alpha" in layout.knobs:
        return ("alpha", "beside") if "reserved" in layout.knobs else ("alpha",)
    return ("reserved",)


class Table(NamedTuple):
    """One knob's dials. The arrays are per kind."""

    level: Floats
    size: Floats
    """Per fourfold of the frames that the pool holds, from 512."""
    priority: float
    """From the middle priority to the highest."""
    crowd: float
    """Per fourfold of the pool's queues that are of the same kind."""


def table(dials: Dials, knob: str) -> Table:
    """Gather a knob's dials. A kind without a dial has no reservation, and else the power 0."""
    # A quiet queue may burst at any time, and a high α costs nothing until it does.
    kinds = ["bursty", *KINDS[1:]] if knob == "alpha" else KINDS
    absent = -np.inf if knob == "beside" else 0.0
    return Table(
        np.array([dials.get(f"{knob}.{kind}", absent) for kind in kinds]),
        np.array([dials.get(f"{knob}.{kind}.size", 0.0) for kind in kinds]),
        dials.get(f"{knob}.priority", 0.0),
        dials.get(f"{knob}.crowd", 0.0),
    )
