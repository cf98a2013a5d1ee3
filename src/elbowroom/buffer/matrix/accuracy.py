"""How often a policy, alone, ends all loss, and in how many moves beside the exact allocator."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elbowroom.buffer.matrix import dynamics, exact, states
from elbowroom.buffer.matrix.model import Pools, Sharing

_QUEUES_AT_ONCE = 50_000


@dataclass(frozen=True)
class Accuracy:
    """A policy's record on random feasible states that lose frames, half with nothing free."""

    ports: int
    queues: int
    pool: Sharing
    largest_cap: int | None
    """The largest of random caps; None for the disclosure's 10 and 18."""
    states: int
    loss_ended: float
    stayed_ended: float
    """The share in which the policy, left to play on, came to rest with loss never back."""
    left_bounds: int
    """States in which it asked for a unit past a cap or a pool, or gave up one that was needed."""
    median_moves: float
    median_exact_moves: float
    worst_moves_ratio: float
    """Its moves over the exact allocator's, in the state where that is greatest."""


def _trial(pools: Pools, count: int, choices: NDArray[np.int8]) -> NDArray[np.int64]:
    """Return, for each state, its faults and its moves."""
    state = dynamics.begin(pools)
    mending = dynamics.play(state, choices, until_loss_ends=True)
    lossy = state.lack.copy()
    after = dynamics.play(state, choices, until_loss_ends=False)
    unsettled = lossy + after.strays + ~after.rests
    columns = lossy, unsettled, mending.strays + after.strays, mending.moves
    return np.stack([*columns, exact.fewest_moves(pools)]).reshape(5, count, -1).sum(axis=2)


def measure(
    choices: NDArray[np.int8],
    ports: int,
    queues: int,
    pool: Sharing,
    *,
    largest_cap: int | None = None,
    count: int = 10_000,
    seed: int = 0,
) -> Accuracy:
    """Play a choice of action for each view on `count` states."""
    switch = states.blank_switch(ports, queues, pool)
    random = np.random.default_rng([seed, ports, queues])
    batches = min(count, 1 + count * ports * queues // _QUEUES_AT_ONCE)
    lossy, unsettled, strays, moves, fewest = np.hstack(
        [
            _trial(states.draw(switch, full, random, largest_cap), len(full), choices)
            for full in np.array_split(np.arange(count) % 2 == 0, batches)
        ]
    )
    return Accuracy(
        ports,
        queues,
        pool,
        largest_cap,
        count,
        loss_ended=float((lossy == 0).mean()),
        stayed_ended=float((unsettled == 0).mean()),
        left_bounds=int((strays > 0).sum()),
        median_moves=float(np.median(moves)),
        median_exact_moves=float(np.median(fewest)),
        worst_moves_ratio=float((moves / fewest).max()),
    )
