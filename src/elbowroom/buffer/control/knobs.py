"""From what a controller wishes for each queue to the knobs that its device has."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from elbowroom.buffer.device import UNTOUCHED, Floats, Integers, Layout, Settings

Flags = NDArray[np.bool_]

LOG_ALPHA_RANGE = (-7, 7)
STICKINESS = 0.65
"""α stays put until the wish is this many doublings away, so that it does not flap."""
KEPT_SHARE = 0.2
JUMBO_BYTES = 9216


def kept_bytes(equal_share_bytes: Any) -> Floats:
    """Return the least hard limit that a queue is left with."""
    return np.minimum(equal_share_bytes, np.maximum(KEPT_SHARE * equal_share_bytes, JUMBO_BYTES))


class Wishes(NamedTuple):
    """Per queue."""

    known: Flags
    """False where the counters told nothing: such a queue's whole group stays as it is."""
    log_alpha: Floats
    say: Floats
    """Its weight in its group's α; above zero."""
    claim: Floats
    """Hard limits divide a pool in proportion to claims, which must then be above zero.

    Reservations, on top of those first found, do so too, with the shared part claiming 1.
    """


class Knobs:
    """Turns wishes into settings that are equal within each group and fit each pool."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._group = layout.group - UNTOUCHED
        self._members = np.bincount(self._group)[self._group]
        self._found_reserved: Integers | None = None

    def _over_group(self, values: Any) -> Any:
        return np.bincount(self._group, values)[self._group]

    def _over_pool(self, values: Any) -> Any:
        return np.bincount(self._layout.pool, values)[self._layout.pool]

    def _left_by(self, sizes: Integers) -> Floats:
        layout, cell = self._layout, self._layout.cell_bytes
        taken = self._over_pool(-(-sizes // cell) * cell)
        return np.maximum(layout.pool_bytes[layout.pool] - taken, 0)

    def _whole_cells(self, sizes: Floats) -> Integers:
        return sizes.astype(np.int64) // self._layout.cell_bytes * self._layout.cell_bytes

    def _reservations(self, reserved: Integers, free: Flags, claim: Floats) -> Integers:
        if self._found_reserved is None:
            self._found_reserved = reserved
        least = np.where(free, self._found_reserved, reserved)
        extra = self._left_by(least) * claim / (1 + self._over_pool(claim))
        return least + self._whole_cells(extra)

    def _limits(self, limits: Integers, free: Flags, claim: Floats) -> Integers:
        total, count = self._left_by(limits * ~free), np.maximum(self._over_pool(free), 1)
        kept = kept_bytes(total / count)
        extra = (total - kept * count) * claim / np.maximum(self._over_pool(claim), 1e-300)
        return np.where(free, self._whole_cells(kept + extra), limits)

    def turn(self, settings: Settings, wishes: Wishes) -> Settings:
        """Return the settings that follow the wishes."""
        knobs = self._layout.knobs
        free = (self._over_group(~wishes.known) == 0) & (self._layout.group != UNTOUCHED)
        claim = self._over_group(wishes.claim * free) / self._members
        alpha, reserved, limits = settings
        if "alpha" in knobs:
            mean = self._over_group(wishes.log_alpha * wishes.say) / self._over_group(wishes.say)
            now = self._over_group(np.log2(alpha)) / self._members
            power = np.rint(np.where(np.abs(mean - now) < STICKINESS, now, mean))
            alpha = np.where(free, np.exp2(power.clip(*LOG_ALPHA_RANGE)), alpha)
        if "reserved" in knobs:
            reserved = self._reservations(reserved, free, claim)
        if "limit" in knobs:
            limits = self._limits(limits, free, claim)
        return Settings(alpha, reserved, limits)
