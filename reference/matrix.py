"""The disclosure's model in plain Python, on lists, and its best allocation by two other means."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from scipy import optimize, sparse


class Pool:
    """One pool, its high-priority queues first. With `rotation`, the turn simply goes round."""

    def __init__(
        self,
        needs: Sequence[int],
        caps: Sequence[int],
        held: Sequence[int],
        free: int,
        rotation: bool = False,
    ) -> None:
        self.needs, self.caps, self.held, self.free = list(needs), list(caps), list(held), free
        self.rotation, self.place, self.moves = rotation, 0, 0
        self.turn = 0 if rotation else next(iter(self.dropping()), 0)

    def dropping(self) -> list[int]:
        return [queue for queue, need in enumerate(self.needs) if self.held[queue] < need]

    def reward(self, action: int) -> int:
        """Read the table line by line, on the row whose turn it is."""
        qmin, qmax, qalloc = self.needs[self.turn], self.caps[self.turn], self.held[self.turn]
        pavail, qdrop, pdrop = self.free, int(qalloc < qmin), int(bool(self.dropping()))
        table = {
            0: [
                (qmin == qalloc and qdrop == 0 and pdrop == 1, 1),
                (qmax == qalloc and pavail >= 0 and qdrop == 0 and pdrop == 0, 3),
                (pavail == 0 and qdrop == 1, 2),
                (pavail == 0 and pdrop == 0, 4),
            ],
            1: [(pavail > 0 and qdrop == 1, 1), (qmax > qalloc and pavail > 0 and pdrop == 0, 2)],
            2: [(qmin < qalloc and pavail >= 0 and pdrop == 1, 2)],
        }
        return next((paid for fits, paid in table.get(action, [(True, -100)]) if fits), -1)

    def step(self, action: int) -> int:
        earned, queue, change = self.reward(action), self.turn, {1: 1, 2: -1}.get(action, 0)
        moved = (
            change and 0 <= self.held[queue] + change <= self.caps[queue] and change <= self.free
        )
        if moved:
            self.held[queue] += change
            self.free -= change
            self.moves += 1
        if self.rotation or (not moved and queue == self.place):
            self.place = (self.place + 1) % len(self.needs)
        urgent = self.dropping() if moved and not self.rotation else []
        self.turn = next(iter(urgent), self.place)
        return earned

    def counts(self) -> tuple[int, int, int, int]:
        """Return what a policy's view is made from."""
        lack = sum(self.needs[queue] - self.held[queue] for queue in self.dropping())
        held = self.held[self.turn]
        return held - self.needs[self.turn], self.caps[self.turn] - held, self.free, lack

    def best_paid(self) -> int:
        """Return the action that the table pays most for now."""
        return max(range(3), key=self.reward)

    def mend(self, choose: Callable[["Pool"], int], turns: int = 100_000) -> bool:
        """Play until loss ends, and say whether it did."""
        for _ in range(turns):
            if not self.dropping():
                return True
            self.step(choose(self))
        return False


def score(
    needs: Sequence[int], high: Sequence[bool], before: Sequence[int], after: Sequence[int]
) -> tuple[int, int, int, int]:
    """Return the shortfall at high priority and at low, the moves, and the queues that drop."""
    lacks = [max(need - units, 0) for need, units in zip(needs, after, strict=True)]
    at_high = sum(lack for lack, is_high in zip(lacks, high, strict=True) if is_high)
    moves = sum(abs(new - old) for old, new in zip(before, after, strict=True))
    return at_high, sum(lacks) - at_high, moves, sum(lack > 0 for lack in lacks)


def brute_force(
    needs: Sequence[int], caps: Sequence[int], high: Sequence[bool], held: Sequence[int], free: int
) -> tuple[int, int, int, int]:
    """Return the least score of all of one pool's allocations."""
    every = product(*(range(cap + 1) for cap in caps))
    return min(score(needs, high, held, after) for after in every if sum(after) <= sum(held) + free)


def linear_program(matrix: np.ndarray) -> int:
    """Return the fewest moves that end loss in a feasible matrix of dedicated pools, by HiGHS."""
    port, _, need, cap, held, free, _, _ = matrix.T
    rows = np.arange(len(matrix))
    in_port = sparse.csr_array((np.ones(len(rows)), (port, rows)))
    # Each queue has a gain and a loss, and a port's net gain is within its free units.
    lower = np.concatenate([np.maximum(need - held, 0), 0 * held])
    upper = np.concatenate([cap - held, np.maximum(held - need, 0)])
    solved = optimize.linprog(
        np.ones(len(lower)),
        sparse.hstack([in_port, -in_port]),
        free[np.unique(port, return_index=True)[1]],
        bounds=np.column_stack([lower, upper]),
    )
    return round(solved.fun)
