"""Training the Q-network on the reward table, with the disclosure's γ, ε and Adagrad."""

import numpy as np

from elbowroom.buffer.matrix import dynamics, states
from elbowroom.buffer.matrix.policy import Policy, observe
from elbowroom.learn import training
from elbowroom.learn.settings import DQNSettings
from elbowroom.learn.task import Actions, Observation, Step
from elbowroom.results import Progress, no_progress

SETTINGS = DQNSettings(
    steps=1_000_000,
    gamma=dynamics.GAMMA,
    epsilon=0.25,
    final_epsilon=0.0,
    exploration=1.0,
    optimizer="adagrad",
    learning_rate=0.05,
    final_learning_rate=0.05,
    hidden=(32, 32),
    minibatch=256,
    reuse=2,
)

_POOLS = 512
_TURNS = 32
_REWARD_SCALE = np.float32(1 - dynamics.GAMMA)  # makes a return the size of one reward


class MatrixTask:
    """Small pools with random caps. The task never ends: play is only cut short."""

    def reset(self, seed: int) -> Observation:
        """Start afresh."""
        self._random = np.random.default_rng(seed)
        return self._draw()

    def _draw(self) -> Observation:
        random = self._random
        switch = states.blank_switch(1, int(random.integers(2, 9)), "dedicated")
        pools = states.draw(
            switch, random.random(_POOLS) < 0.5, random, int(random.integers(3, 13))
        )
        self._state, self._turns = dynamics.begin(pools), 0
        return observe(dynamics.views(self._state))

    def step(self, actions: Actions) -> Step:
        """Take a turn in every pool."""
        rewards = dynamics.advance(self._state, actions.ravel().astype(np.int64))
        reached = observe(dynamics.views(self._state))
        self._turns += 1
        is_cut = self._turns == _TURNS
        return Step(
            self._draw() if is_cut else reached,
            rewards[:, None].astype(np.float32) * _REWARD_SCALE,
            np.zeros(_POOLS, bool),
            np.full(_POOLS, is_cut),
            reached,
        )


def train(seed: int = 0, progress: Progress = no_progress) -> Policy:
    """Train a policy from nothing. Seed 0 gives the one that is shipped."""
    network = training.train(MatrixTask(), SETTINGS, seed, progress)
    return Policy(network, {"algorithm": "dqn", "seed": seed, **SETTINGS.model_dump()})
