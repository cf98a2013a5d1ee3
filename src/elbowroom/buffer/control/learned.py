"""The learned controller: a network tells what kind of traffic each queue carries, and a few
dials say what each kind is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elbowroom import files
from elbowroom.buffer.control import dials, features
from elbowroom.buffer.control.dials import BURSTY, KINDS, QUIET, Dials
from elbowroom.buffer.control.knobs import Flags, Knobs, Wishes
from elbowroom.buffer.device import Decision, Integers, Interval, Layout, Settings
from elbowroom.errors import InputError
from elbowroom.learn import policy_file
from elbowroom.learn.network import Network
from elbowroom.learn.task import Observation

KIND = "buffer-controller"
SHIPPED = Path(__file__).with_name("policy.safetensors")

SCHEMA = {
    "version": features.VERSION,
    "features": list(features.NAMES),
    "kinds": list(KINDS),
    "dials": list(dials.START),
}

_REASONS = np.array(
    [
        "quiet",
        "bursty",
        "overloaded",
        "backs off, needs little",
        "backs off, needs room",
        "unknown",
    ],
    object,
)
_POOL_FRAMES, _OFFERED, _LATELY_OFFERED = map(
    features.NAMES.index, ("pool_frames", "offered.0", "offered.quick")
)

GRACE_POLLS = 8
"""A bursty queue that is given room stops dropping, and then looks quiet. It stays bursty for
this long, unless its load falls to a third."""


def as_observation(described: NDArray[np.float32]) -> Observation:
    """Return queues' features as the network takes them: each queue alone, choosing a kind."""
    return Observation(described[:, None], np.ones((len(described), 1, 1, len(KINDS)), bool))


@dataclass(frozen=True, eq=False)
class Policy:
    """Trained weights. Called with a device's layout, it starts a controller for that device."""

    network: Network = field(repr=False)
    dials: Dials
    training: dict[str, Any]
    """How it was made."""

    def __call__(self, layout: Layout) -> "LearnedController":
        return LearnedController(self, layout)

    def save(self, path: files.StrPath) -> None:
        """Write a policy file."""
        arrays = self.network.weights | {"dials": np.array([*self.dials.values()], np.float32)}
        policy_file.PolicyFile(KIND, SCHEMA, self.training, arrays).save(path)


class LearnedController:
    """A policy at work on one device."""

    def __init__(self, policy: Policy, layout: Layout) -> None:
        self.features = features.Features(layout)
        self._network, self._knobs = policy.network, Knobs(layout)
        self._alphas = dials.table(policy.dials, "alpha")
        self._claims = dials.table(policy.dials, dials.serving(layout)[-1])
        self._sharpness = 2 ** (policy.dials["alpha.sharpness"] / 2)
        self._ranks = 2 * features.priority_ranks(layout)
        self._pool_kinds = layout.pool * len(KINDS)
        self._grace = np.zeros(len(layout.port))

    def __call__(self, interval: Interval, settings: Settings) -> Decision:
        return self.decide(*self.features(interval, settings), settings)

    def _with_grace(self, kind: Integers, described: NDArray[np.float32]) -> Integers:
        goes_on = (kind == QUIET) & (3 * described[:, _OFFERED] > described[:, _LATELY_OFFERED])
        self._grace = np.where(kind == BURSTY, GRACE_POLLS, (self._grace - 1) * goes_on)
        return np.where(self._grace > 0, BURSTY, kind)

    def decide(self, described: NDArray[np.float32], known: Flags, settings: Settings) -> Decision:
        """Decide from the features of an interval.

        α leans between kinds when in doubt, which tries a queue gently. Bytes follow the
        likeliest kind alone, so that they stay put while nothing changes.
        """
        alphas, claims, size = self._alphas, self._claims, 1.5 * described[:, _POOL_FRAMES]
        scores = self._network.scores(as_observation(described))[:, 0, 0].T.copy()
        kind = self._with_grace(scores.argmax(axis=0), described)
        belief = np.exp(self._sharpness * (scores - scores.max(axis=0)))
        belief /= belief.sum(axis=0)
        log_alpha = alphas.level @ belief + alphas.size @ belief * size
        log_alpha += alphas.priority * self._ranks
        crowd = np.log2(np.bincount(self._pool_kinds + kind)[self._pool_kinds + kind]) / 2
        log_claim = claims.level[kind] + claims.size[kind] * size
        log_claim += claims.priority * self._ranks + claims.crowd * crowd
        say = (1.01 - belief[QUIET]) * np.sqrt(described[:, _LATELY_OFFERED] + 1e-6)
        wishes = Wishes(known, log_alpha, say, np.exp2(log_claim))
        reasons = _REASONS[np.where(known, kind, -1)]
        return Decision(self._knobs.turn(settings, wishes), tuple(reasons))


def load_policy(path: files.StrPath | None = None) -> Policy:
    """Read a policy that `buffer train` made; by default, the one that is shipped."""
    stored = policy_file.load(path or SHIPPED, KIND)
    if stored.schema != SCHEMA:
        raise InputError(f"{path}: made for other features than this release's; train it again")
    weights = dict(stored.arrays)
    try:
        turned = dict(zip(dials.START, weights.pop("dials").tolist(), strict=True))
        policy = Policy(Network(weights), turned, stored.model)
        policy.network.scores(as_observation(np.zeros((1, len(features.NAMES)), np.float32)))
        is_sound = all(np.isfinite(array).all() for array in stored.arrays.values())
    except (KeyError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise InputError(f"{path}: its weights are damaged; train it again")
    return policy
