"""The rule: α = 1/16 after a poll in which the port was over 97% busy, and 8 otherwise.

It is hard to beat while senders ignore loss, and starves those that back off.
"""

import numpy as np

from elbowroom.buffer.control.choices import wish_for
from elbowroom.buffer.control.knobs import Knobs
from elbowroom.buffer.device import Controller, Decision, Interval, Layout, Settings

BUSY = 0.97


def rule(layout: Layout) -> Controller:
    """Start the rule on a device. Without α, it divides bytes in proportion to α."""
    knobs = Knobs(layout)

    def decide(interval: Interval, settings: Settings) -> Decision:
        load = np.nan_to_num(interval.sent_bytes) * 8 / (layout.rate_bps * interval.seconds)
        busy = np.bincount(layout.port, load)[layout.port] > BUSY
        wishes = wish_for(layout, ~np.isnan(interval.sent_bytes), np.where(busy, -4.0, 3.0))
        reasons = tuple("port busy" if one else "port not busy" for one in busy.tolist())
        return Decision(knobs.turn(settings, wishes), reasons)

    return decide
