"""The learned controller: a network tells what kind of traffic each queue carries, and a few
dials, searched for each set of knobs, say what each kind is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom import files
from elbowroom.buffer.control import features
from elbowroom.buffer.control.knobs import Flags, Knobs, Wishes
from elbowroom.buffer.device import Decision, Floats, Interval, Layout, Settings
from elbowroom.errors import InputError
from elbowroom.learn import policy_file
from elbowroom.learn.network import Network
from elbowroom.learn.task import Observation

KIND = "buffer-controller"
SHIPPED = Path(__file__).with_name("policy.safetensors")

KINDS = ("quiet", "bursty", "overloaded", "backs off, needs little", "backs off, needs room")
QUIET, BURSTY, OVERLOADED, SHORT_LOOP, LONG_LOOP = range(len(KINDS))
KNOB_SETS = (("alpha",), ("alpha", "reserved"), ("reserved",), ("limit",))

BIAS, LOG_ALPHA, LOG_CLAIM = range(3)
"""The rows of one set of dials. Each has a column per kind, then one more: the log of the
network's sharpness for `BIAS`, and the slope from lowest to highest priority for the others."""
DIALS_SHAPE = (len(KNOB_SETS), 3, len(KINDS) + 1)

SCHEMA = {"features": features.VERSION, "names": list(features.NAMES), "kinds": list(KINDS)}

_REASONS = np.array([*KINDS, "no counters"], object)


def knob_set(layout: Layout) -> int:
    """Return which of the `KNOB_SETS` serves a device."""
    return KNOB_SETS.index(("limit",) if "limit" in layout.knobs else tuple(sorted(layout.knobs)))


def as_observation(described: NDArray[np.float32]) -> Observation:
    """Return queues' features as the network takes them: each queue alone, choosing a kind."""
    return Observation(described[:, None], np.ones((len(described), 1, 1, len(KINDS)), bool))


@dataclass(frozen=True, eq=False)
class Policy:
    """Trained weights. Called with a device's layout, it starts a controller for that device."""

    network: Network = field(repr=False)
    dials: Floats = field(repr=False)
    training: dict[str, Any]
    """How it was made."""

    def __call__(self, layout: Layout) -> "LearnedController":
        return LearnedController(self, layout)

    def save(self, path: files.StrPath) -> None:
        """Write a policy file."""
        arrays: dict[str, NDArray[Any]] = {**self.network.weights, "dials": self.dials}
        policy_file.PolicyFile(KIND, SCHEMA, self.training, arrays).save(path)


class LearnedController:
    """A policy at work on one device."""

    def __init__(self, policy: Policy, layout: Layout) -> None:
        self.features = features.Features(layout)
        self._network, self._knobs = policy.network, Knobs(layout)
        bias, log_alpha, log_claim = policy.dials[knob_set(layout)]
        ranks = features.priority_ranks(layout)[:, None]
        self._bias, self._sharpness = bias[:-1], 2 ** (bias[-1] / 2)
        self._log_alphas = log_alpha[:-1] + 2 * log_alpha[-1] * ranks
        self._claims = np.exp2(log_claim[:-1] + log_claim[-1] * ranks)
        if "limit" not in layout.knobs:
            # Every queue is one of these most of the time, so they share one reservation.
            self._claims[:, [QUIET, BURSTY]] /= np.bincount(layout.pool)[layout.pool, None]
        self._queues = np.arange(len(layout.port))

    def __call__(self, interval: Interval, settings: Settings) -> Decision:
        return self.decide(*self.features(interval, settings), settings)

    def decide(self, described: NDArray[np.float32], known: Flags, settings: Settings) -> Decision:
        """Decide from the features of an interval.

        α leans between kinds when in doubt, which tries a queue gently. Bytes follow the
        likeliest kind alone, so that they stay put while nothing changes.
        """
        scores = self._network.scores(as_observation(described))[:, 0, 0] + self._bias
        kind = scores.argmax(axis=1)
        odds = np.exp(self._sharpness * (scores - scores[self._queues, kind, None]))
        total = odds.sum(axis=1)
        log_alpha = (odds * self._log_alphas).sum(axis=1) / total
        say = 1.01 - odds[:, QUIET] / total
        wishes = Wishes(known, log_alpha, say, self._claims[self._queues, kind])
        reasons = _REASONS[np.where(known, kind, -1)]
        return Decision(self._knobs.turn(settings, wishes), tuple(reasons))


def load_policy(path: files.StrPath | None = None) -> Policy:
    """Read a policy that `buffer train` made; by default, the one that is shipped."""
    stored = policy_file.load(path or SHIPPED, KIND)
    if stored.schema != SCHEMA:
        raise InputError(f"{path}: made for other features than this release's; train it again")
    weights = dict(stored.arrays)
    policy = Policy(Network(weights), weights.pop("dials", np.empty(0)), stored.model)
    try:
        policy.network.scores(as_observation(np.zeros((1, len(features.NAMES)), np.float32)))
        is_sound = all(np.isfinite(array).all() for array in stored.arrays.values())
    except (KeyError, ValueError):
        is_sound = False
    if not is_sound or policy.dials.shape != DIALS_SHAPE:
        raise InputError(f"{path}: its weights are damaged; train it again")
    return policy
