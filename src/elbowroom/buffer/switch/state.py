"""The simulated chip's state: arrays of records, which kernels change in place.

Times are whole picoseconds. Lengths and pools count whole cells, in bytes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SECOND = 10**12
NEVER = 2**62
NONE = -1

QUEUE_SHIFT = 14
TIME_SHIFT = 23

THRESHOLD, PUSH_OUT, ABM = range(3)
"""How the chip admits a frame."""


def ticks(seconds: float) -> int:
    """Return a time on the chip's clock."""
    return min(round(seconds * SECOND), NEVER)


def _record(integers: str, floats: str = "") -> np.dtype[Any]:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


CHIP = _record(
    "now admission cell queues_per_port ports_per_pool lookahead free_frame free_frames waking"
)
"""`lookahead` is the shortest round trip; `waking` counts the flows in the heap."""

POOL = _record("free unused")
"""What is left of the shared part, and of the whole. A new reservation may overdraw the first."""

PORT = _record("done serving backlogged credited recent_bytes", "ticks_per_byte")
"""`done` is when the frame on the line ends. `backlogged` and `credited` have a bit per queue."""

QUEUE = _record(
    "port pool bit head tail length reserved limit peak weight credit "
    "offered_frames open_loop_bytes sent_frames sent_bytes dropped_frames tcp_bytes "
    "longest_delay rank recent_bytes congested_above",
    "alpha total_delay",
)
"""`rank` indexes the counts of congested queues, which ABM keeps per pool and priority."""

FRAME = np.dtype(
    [("time", "i8")]
    + [(name, "i4") for name in ("next", "previous", "flow", "sequence")]
    + [(name, "i4") for name in ("size", "cells")],
    align=True,
)
"""A link of a queue, a flow's returning acknowledgements, or the free list."""

FLOW = _record(
    "wake queue rtt frame_bytes left stop head tail alive sent heard recovery", "window threshold"
)
"""`left` counts frames yet to deliver, and `alive` those queued or being acknowledged.

`sent`, `heard` and `recovery` are sequence numbers. A record with nothing `left` is free.
"""


class Chip(NamedTuple):
    """All that a kernel needs."""

    header: NDArray[Any]
    """One `CHIP` record."""
    pools: NDArray[Any]
    ports: NDArray[Any]
    queues: NDArray[Any]
    frames: NDArray[Any]
    flows: NDArray[Any]
    heap: NDArray[np.int64]
    """Flows by the time they next wake."""
    congested: NDArray[np.int64]
    contenders: NDArray[np.int64]
    """For each set of backlogged queues, those that the scheduler may serve."""
