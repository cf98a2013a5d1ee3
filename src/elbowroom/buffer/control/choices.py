"""Controllers that make one choice per queue: a power of two for α.

On a device without α, the same choices divide its bytes in proportion.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom.buffer.control.features import Features
from elbowroom.buffer.control.knobs import LOG_ALPHA_RANGE, Flags, Knobs, Wishes
from elbowroom.buffer.device import Agent, Controller, Decision, Floats, Interval, Layout, Settings
from elbowroom.errors import InputError

CHOICES = LOG_ALPHA_RANGE[1] - LOG_ALPHA_RANGE[0] + 1

Chooser = Callable[[NDArray[np.float32]], Any]
"""From features `[queue, feature]` to a choice per queue: `k` stands for α = 2^(k - 7)."""


def wish_for(layout: Layout, known: Flags, log_alpha: Floats) -> Wishes:
    """Return the wishes that values of α stand for. Beside α, reservations stay as they are."""
    claim = np.exp2(log_alpha) / (8 * len(known)) * ("alpha" not in layout.knobs)
    return Wishes(known, log_alpha, np.ones(len(known)), claim)


def log_alphas(choices: Any, queues: int) -> Floats:
    """Check an agent's choices, and return the α that each stands for."""
    try:
        chosen = np.broadcast_to(np.asarray(choices, float), queues)
    except (TypeError, ValueError):
        chosen = np.array([np.nan])
    if not np.isin(chosen, np.arange(CHOICES)).all():
        raise InputError(
            f"the agent chose {str(choices)[:60]}; it should return a whole number from 0 to "
            f"{CHOICES - 1} for each of the {queues} queues"
        )
    return chosen + LOG_ALPHA_RANGE[0]


def as_agent(choose: Chooser) -> Agent:
    """Return an agent for any device that acts as `choose` would in the switch environment."""

    def start(layout: Layout) -> Controller:
        features, knobs, queues = Features(layout), Knobs(layout), len(layout.port)

        def decide(interval: Interval, settings: Settings) -> Decision:
            described, known = features(interval, settings)
            wishes = wish_for(layout, known, log_alphas(choose(described), queues))
            return Decision(knobs.turn(settings, wishes), ("chosen by the agent",) * queues)

        return decide

    return start
