"""The exact allocator.

It leaves the least shortfall at high priority, then the least at low priority, and does so in
the fewest moves. A move adds one unit to a queue or takes one away, so a unit costs one move
from the free pool and two from another queue.
"""

from typing import NamedTuple

import numpy as np

from elbowroom.buffer.matrix.model import Ints, Pools


class _Flows(NamedTuple):
    """The units that each pool's queues gain and give up."""

    to_high: Ints
    to_low: Ints
    from_spare: Ints
    from_low: Ints
    """Out of what low-priority queues need themselves."""


def _parts(pools: Pools) -> tuple[Ints, Ints, Ints]:
    """Return what each queue lacks within its cap, what it can spare, and what it uses."""
    used = np.minimum(pools.held, pools.need)
    return np.minimum(pools.need, pools.cap) - used, pools.held - used, used


def _flows(pools: Pools) -> _Flows:
    lack, spare, used = _parts(pools)
    slack = pools.free + pools.total(spare)
    to_high = np.minimum(pools.total(lack * pools.high), slack + pools.total(used * ~pools.high))
    to_low = np.minimum(pools.total(lack * ~pools.high), np.maximum(slack - to_high, 0))
    from_low = np.maximum(to_high - slack, 0)
    from_spare = np.maximum(to_high + to_low - from_low - pools.free, 0)
    return _Flows(to_high, to_low, from_spare, from_low)


def fewest_moves(pools: Pools) -> Ints:
    """Return the moves that `allocate` makes in each pool."""
    return np.sum(_flows(pools), axis=0)


def _deal(pools: Pools, units: Ints, room: Ints, rank: Ints) -> Ints:
    """Deal each pool's units to its queues, filling the room of the lowest rank first."""
    if not units.any():
        return np.zeros_like(room)
    order = np.lexsort((rank, pools.each(np.arange(len(units)))))
    ahead = room[order].cumsum() - room[order]
    dealt = np.empty_like(room)
    dealt[order] = np.clip(pools.each(units + ahead[pools.edges[:-1]]) - ahead, 0, room[order])
    return dealt


def allocate(pools: Pools) -> Ints:
    """Return the units that each queue should hold.

    Where that leaves a choice, as few queues as can be are left dropping: the smallest lacks are
    met first, and queues that drop anyway are the first to give way.
    """
    flows = _flows(pools)
    lack, spare, used = _parts(pools)
    last = pools.cap.max() + 1
    nearest = lack + last * (pools.need > pools.cap)
    return (
        pools.held
        + _deal(pools, flows.to_high, lack * pools.high, nearest)
        + _deal(pools, flows.to_low, lack * ~pools.high, nearest)
        - _deal(pools, flows.from_spare, spare, last * pools.high - spare)
        - _deal(pools, flows.from_low, used * ~pools.high, last * (used == pools.need) - used)
    )
