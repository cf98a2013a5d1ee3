"""Tabular Q-learning: Q(s, a) += α (r + γ max Q(s', ·) − Q(s, a)), with ε-greedy actions.

A state is the cell in which an entity's leading features fall, and all entities share the table.
As in `dqn`, heads and entities that share a reward are fitted by the sum of their entries.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from elbowroom.errors import InputError
from elbowroom.learn.learner import Learner
from elbowroom.learn.policy_file import Arrays
from elbowroom.learn.settings import QSettings
from elbowroom.learn.task import Actions, Flags, Floats, Observation, Task
from elbowroom.runtime import rng
from elbowroom.runtime.kernels import helper, kernel

MAX_ENTRIES = 100_000_000

Table = NDArray[np.float64]  # [cell, head, choice]
Cells = NDArray[np.int32]  # [batch, entity]


@kernel
def _discretize(features: Floats, counts: tuple[int, ...]) -> Cells:
    cells = np.empty(features.shape[:2], np.int32)
    for row in range(features.shape[0]):
        for entity in range(features.shape[1]):
            cell = 0
            for feature, count in enumerate(counts):
                place = int(features[row, entity, feature] * count)
                cell = cell * count + min(max(place, 0), count - 1)
            cells[row, entity] = cell
    return cells


@helper
def _greedy(
    table: Table | Floats, cell: int, mask: Flags, row: int, entity: int, head: int
) -> tuple[int, float]:
    """Return a head's best allowed choice and its Q, or zeros if it has none."""
    best, most = 0, -np.inf
    for choice in range(table.shape[2]):
        q = table[cell, head, choice] if mask[row, entity, head, choice] else -np.inf
        best = choice if q > most else best
        most = max(q, most)
    return best, most if most > -np.inf else 0.0


@kernel
def epsilon_greedy(
    table: Table | Floats, cells: Cells, mask: Flags, epsilon: float, streams: rng.Streams
) -> Actions:
    """Return each head's best allowed choice or, with probability ε, any allowed one."""
    actions = np.empty(mask.shape[:3], np.int32)
    for row in range(mask.shape[0]):
        for entity in range(mask.shape[1]):
            for head in range(mask.shape[2]):
                action, _ = _greedy(table, cells[row, entity], mask, row, entity, head)
                draw = rng.uniform(streams, 0)
                if draw < epsilon:
                    allowed = 0
                    for choice in range(mask.shape[3]):
                        allowed += mask[row, entity, head, choice]
                    skip = int(draw / epsilon * allowed)  # below ε, the draw is uniform again
                    for choice in range(mask.shape[3]):
                        action = choice if mask[row, entity, head, choice] and skip == 0 else action
                        skip -= mask[row, entity, head, choice]
                actions[row, entity, head] = action
    return actions


@kernel
def _update(
    table: Table,
    visits: Table,
    left: tuple[Cells, Flags, Actions],
    reached: tuple[Cells, Flags],
    outcome: tuple[Floats, Flags],
    weight: Floats | None,
    rates: tuple[float, float, float],
) -> None:
    alpha, warmup, gamma = rates
    (cells, mask, actions), (next_cells, next_mask), (reward, terminated) = left, reached, outcome
    sharing = mask.shape[1] // reward.shape[1]
    for row in range(reward.shape[0]):
        discount = 0.0 if terminated[row] else gamma
        for team in range(reward.shape[1]):
            error, entries = np.float64(reward[row, team]), 0
            for entity in range(team * sharing, (team + 1) * sharing):
                for head in range(mask.shape[2]):
                    _, next_value = _greedy(
                        table, next_cells[row, entity], next_mask, row, entity, head
                    )
                    error += discount * next_value
                    action = actions[row, entity, head]
                    if mask[row, entity, head, action]:
                        error -= table[cells[row, entity], head, action]
                        entries += 1
            if weight is not None:
                error *= weight[row, 0]
            for entity in range(team * sharing, (team + 1) * sharing):
                for head in range(mask.shape[2]):
                    action = actions[row, entity, head]
                    if mask[row, entity, head, action]:
                        entry = cells[row, entity], head, action
                        visits[entry] += 1
                        rate = max(alpha, warmup / (warmup + visits[entry]))
                        table[entry] += rate * error / entries


@dataclass(frozen=True)
class QTable:
    """A trained table."""

    table: Table
    cells: tuple[int, ...]

    def act(self, observation: Observation) -> Actions:
        """Return the best allowed choice of each head."""
        cells = _discretize(observation.features, self.cells)
        return epsilon_greedy(self.table, cells, observation.mask, 0.0, np.zeros(1, np.uint64))


class QLearning(Learner[QSettings]):
    """Steps the task ε-greedily and updates the table after each step."""

    def __init__(self, task: Task, settings: QSettings, seed: int, steps: int = 0) -> None:
        super().__init__(task, settings, seed, steps)
        features, mask = self.observation
        shape = math.prod(settings.cells), *mask.shape[2:]
        if not 0 < len(settings.cells) <= features.shape[2] or math.prod(shape) > MAX_ENTRIES:
            raise InputError(
                f"q settings: cells: give a count for each of up to {features.shape[2]} features, "
                f"for a table of at most {MAX_ENTRIES:,} entries"
            )
        self.table, self.visits = np.zeros(shape), np.zeros(shape)
        self.streams = rng.streams(self.fresh_seed(), 1)
        self.cells = _discretize(features, settings.cells)

    def improve(self) -> None:
        settings, cells, mask = self.settings, self.cells, self.observation.mask
        actions = epsilon_greedy(
            self.table, cells, mask, settings.epsilon_at(self.done), self.streams
        )
        step = self.take(actions)
        self.cells = reached = _discretize(step.observation.features, settings.cells)
        if step.reached is not step.observation:
            reached = _discretize(step.reached.features, settings.cells)
        _update(
            self.table,
            self.visits,
            (cells, mask, actions),
            (reached, step.reached.mask),
            (step.reward, step.terminated),
            step.weight,
            (settings.alpha_at(self.done), settings.warmup, settings.gamma),
        )

    def agent(self) -> QTable:
        return QTable(self.table.copy(), self.settings.cells)

    def arrays(self) -> Arrays:
        return {"table": self.table, "visits": self.visits}

    def restore(self, arrays: Arrays) -> None:
        self.table[:], self.visits[:] = arrays["table"], arrays["visits"]
