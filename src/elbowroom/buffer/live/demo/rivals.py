"""Simple ways to divide a total among queues, for the demo to compare the policy with."""

from collections.abc import Callable

import numpy as np

from elbowroom.buffer.control.knobs import Knobs, Wishes
from elbowroom.buffer.device import Agent, Controller, Decision, Floats, Interval, Layout, Settings

ACTIVE = 0.1
"""A queue is active if it drops, or sends more than this share of its rate."""


def _dividing(claims: Callable[[Layout, Interval], Floats]) -> Agent:
    """Divide by claims what is left above the least limit, which is the policy's too."""

    def start(layout: Layout) -> Controller:
        knobs, ones = Knobs(layout), np.ones(len(layout.port))

        def decide(interval: Interval, settings: Settings) -> Decision:
            claim = claims(layout, interval)
            if claim.sum() > 0:
                settings = knobs.turn(settings, Wishes(ones > 0, ones, ones, claim))
            return Decision(settings, ("by claim",) * len(ones))

        return decide

    return start


def _active(layout: Layout, interval: Interval) -> Floats:
    load = interval.sent_bytes * 8 / (layout.rate_bps * interval.seconds)
    return ((load > ACTIVE) | (interval.dropped_frames > 0)).astype(float)


RIVALS = {
    "equal": _dividing(lambda layout, interval: np.ones(len(layout.port))),
    "by-drops": _dividing(lambda layout, interval: interval.dropped_frames),
    "equal-among-active": _dividing(_active),
}
