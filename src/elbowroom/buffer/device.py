"""The seam between a controller and the switch it steers, simulated or real.

Every array has one value per queue, in the device's own order, unless it says otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Totals = NDArray[np.uint64]

Knob = Literal["alpha", "reserved", "limit"]
"""What a controller may turn: the Dynamic Threshold factor, reserved bytes, or a hard limit."""

UNTOUCHED = -1
"""The group of a queue whose settings must stay as they are: a lossless or unused one."""


@dataclass(frozen=True, eq=False)
class Layout:
    """What a device declares about itself."""

    knobs: frozenset[Knob]
    names: tuple[str, ...]
    port: Integers
    """Queues of one port, numbered from 0, compete for its line."""
    rate_bps: Floats
    """The most that the queue can send: its port's rate."""
    priority: Integers
    """From 0; the loss of a higher one matters more."""
    group: Integers
    """Queues of one group, numbered from 0, share one setting. Or `UNTOUCHED`."""
    pool: Integers
    """The buffer slice that the queue draws on, as an index into `pool_bytes`."""
    pool_bytes: Integers
    """Per pool: its size with reservations included, or the total that hard limits divide."""
    refresh_seconds: float
    """The time between two refreshes of the counters."""
    cell_bytes: int = 1
    """Sizes count against the pool in whole cells."""


class Settings(NamedTuple):
    """A frame is admitted while `length - reserved < α × free shared pool` and it fits the limit.

    A device without α has it infinite, one without reservations has them zero, and one without
    hard limits has them at its pool's size.
    """

    alpha: Floats
    reserved_bytes: Integers
    limit_bytes: Integers


class Interval(NamedTuple):
    """What happened between two readings. NaN marks what is unknown, such as after a reset."""

    seconds: float
    sent_bytes: Floats
    sent_frames: Floats
    dropped_frames: Floats
    watermark_bytes: Floats
    """The longest the queue has lately been. It may be older than the interval."""


class Counters(NamedTuple):
    """One reading: running totals as the device last refreshed them."""

    time_seconds: float
    sent_bytes: Totals
    sent_frames: Totals
    dropped_frames: Totals
    watermark_bytes: Floats
    """NaN where the device has none."""

    def since(self, earlier: "Counters") -> Interval:
        """Return the interval between two readings of counters that have not been reset."""
        return Interval(
            self.time_seconds - earlier.time_seconds,
            (self.sent_bytes - earlier.sent_bytes).astype(float),
            (self.sent_frames - earlier.sent_frames).astype(float),
            (self.dropped_frames - earlier.dropped_frames).astype(float),
            self.watermark_bytes,
        )


class Device(Protocol):
    """A switch, or part of one, whose buffer can be steered."""

    @property
    def layout(self) -> Layout: ...

    def counters(self) -> Counters:
        """Read the counters."""

    def settings(self) -> Settings:
        """Read the settings in force."""

    def apply(self, settings: Settings) -> None:
        """Write the settings of the declared knobs."""


class Decision(NamedTuple):
    """The settings that a controller wants, and why.

    They differ from those in force only in declared knobs, are equal within a group, fit each
    pool, and leave alone the `UNTOUCHED` queues and groups of which nothing is known.
    """

    settings: Settings
    reasons: tuple[str, ...]
    """A few words per queue, such as "overloaded"."""


Controller = Callable[[Interval, Settings], Decision]
"""Called once per interval, in order, with the settings that were in force during it."""

Agent = Callable[[Layout], Controller]
"""Starts a controller, which may remember earlier intervals, for one device."""
