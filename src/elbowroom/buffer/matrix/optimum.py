"""The reward table solved exactly on one small pool, as a continuing and as an episodic task."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elbowroom.buffer.matrix import dynamics
from elbowroom.buffer.matrix.model import Flags, Ints, Pools

Floats = NDArray[np.floating]

_SWEEPS = 250  # γ to this power is 4e-12


@dataclass(frozen=True)
class Optimum:
    """What the best policy does from every allocation that loses frames."""

    starts: int
    continuing_loss_ended: float
    """The share of the starts from which it ends loss for good, if play goes on for ever."""
    episodic_loss_ended: float
    """The same, if an episode stops when loss ends."""
    continuing_return: float
    """Its mean discounted return in the continuing task."""
    learned_return: float
    """That of the learned policy."""


class _Graph:
    """Every state of one pool, by allocation, turn and place, and where each action leads."""

    def __init__(self, needs: Ints, caps: Ints, units: int) -> None:
        queues = len(needs)
        shape = (*(cap + 1 for cap in caps), queues, queues)
        grid = np.indices(shape).reshape(len(shape), -1).T
        codes = np.flatnonzero(grid[:, :queues].sum(axis=1) <= units)
        held, (turn, place) = grid[codes, :queues], grid[codes, queues:].T
        edges = np.arange(len(codes) + 1) * queues
        need, cap, high = (
            np.tile(row, len(codes)) for row in (needs, caps, np.arange(queues) == 0)
        )
        pools, firsts = Pools(need, cap, held.ravel(), high, units - held.sum(1), edges), edges[:-1]

        opening = dynamics.begin(pools)
        self.lossy: Flags = opening.lack > 0
        self.starts: Flags = self.lossy & (opening.turn == firsts + turn) & (place == 0)
        rewards, leads_to = [], []
        for action in dynamics.ACTIONS:
            state = dynamics.begin(pools)._replace(turn=firsts + turn, place=firsts + place)
            self.views: Ints = dynamics.views(state)
            rewards.append(dynamics.advance(state, np.full(len(codes), action)))
            after = (
                *state.pools.held.reshape(-1, queues).T,
                state.turn - firsts,
                state.place - firsts,
            )
            leads_to.append(np.searchsorted(codes, np.ravel_multi_index(after, shape)))
        self.rewards, self.leads_to = np.array(rewards), np.array(leads_to)

    def action_values(self, discount: Floats | float, allowed: Flags | bool = True) -> Floats:
        """Iterate Q = r + γ max Q' to its fixed point: `[action, state]`."""
        rewards = np.where(allowed, self.rewards, -np.inf)
        values = np.zeros(rewards.shape)
        for _ in range(_SWEEPS):
            values = rewards + discount * values.max(axis=0)[self.leads_to]
        return values

    def share_ending_loss(self, actions: Ints, stops: bool) -> float:
        """Return the share of the starts whose path ends in a cycle, or a stop, with no loss."""
        every = np.arange(len(actions))
        ahead = np.where(stops & ~self.lossy, every, self.leads_to[actions, every])
        meets_loss = self.lossy
        for _ in range(len(every).bit_length()):  # doubling, until a stride outlasts any path
            meets_loss, ahead = meets_loss | meets_loss[ahead], ahead[ahead]
        return float((~meets_loss[ahead])[self.starts].mean())


def solve(needs: Ints, caps: Ints, units: int, choices: NDArray[np.int8]) -> Optimum:
    """Solve one pool by value iteration, and value a choice of action for each view beside it."""
    graph = _Graph(needs, caps, units)
    continuing = graph.action_values(dynamics.GAMMA)
    episodic = graph.action_values(dynamics.GAMMA * graph.lossy[graph.leads_to])
    chosen = np.array(dynamics.ACTIONS)[:, None] == choices[graph.views]
    learned = graph.action_values(dynamics.GAMMA, chosen)
    return Optimum(
        int(graph.starts.sum()),
        graph.share_ending_loss(continuing.argmax(axis=0), stops=False),
        graph.share_ending_loss(episodic.argmax(axis=0), stops=True),
        float(continuing.max(axis=0)[graph.starts].mean()),
        float(learned.max(axis=0)[graph.starts].mean()),
    )
