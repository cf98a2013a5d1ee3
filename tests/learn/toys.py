"""Small tasks whose best policies and values are known."""

import numpy as np

from elbowroom.learn.task import Observation, Step


class Walkers:
    """Between two and `most` walkers on five cells; each earns for standing on the middle one.

    Head 0 steps left, stays or steps right, never off the line. Head 1 has two choices, and earns
    for saying whether most walkers wear a flag, which no walker can tell from its own features.
    The task never terminates: it is truncated every eight steps.
    """

    def __init__(self, batch=64, most=5, shared=False):
        self.shape, self.shared = (batch, most), shared

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        return self._start()

    def _start(self):
        batch, most = self.shape
        self.age = 0
        self.present = np.arange(most) < self.random.integers(2, most + 1, (batch, 1))
        self.place = self.random.integers(5, size=self.shape)
        self.flag = self.random.random(self.shape) < self.random.choice([0.1, 0.9], (batch, 1))
        return self._observe()

    def _observe(self):
        mask = np.ones((*self.shape, 2, 3), bool)
        mask[..., 0, 0], mask[..., 0, 2], mask[..., 1, 2] = self.place > 0, self.place < 4, False
        features = np.stack([(self.place + 0.5) / 5, self.flag], axis=-1).astype(np.float32)
        self.mask = mask & self.present[..., None, None]
        return Observation(features, self.mask)

    def flagged_share(self):
        return (self.flag & self.present).sum(1, keepdims=True) / self.present.sum(1, keepdims=True)

    def step(self, actions):
        assert np.take_along_axis(self.mask, actions[..., None], -1)[self.present].all()
        assert not actions[~self.present].any()
        self.place = np.where(self.present, self.place + actions[..., 0] - 1, self.place)
        right = actions[..., 1] == (self.flagged_share() > 0.5)
        reward = (0.2 * (right - np.abs(self.place - 2)) * self.present).astype(np.float32)
        reward = reward.sum(1, keepdims=True) / 3 if self.shared else reward
        self.age += 1
        reached, cut = self._observe(), np.full(self.shape[0], self.age == 8)
        return Step(self._start() if cut[0] else reached, reward, np.zeros_like(cut), cut, reached)


class Annuity:
    """Pays 1 for one step, then ends in a state like the first.

    Terminated, it is worth 1; truncated, 1 / (1 - γ). The next episode starts in either state,
    of which the second pays nothing, so a learner that reads past the end is found out.
    """

    def __init__(self, truncates):
        self.truncates = truncates

    def reset(self, seed):
        self.random = np.random.default_rng(seed)
        return self._start()

    def _start(self):
        self.pays = self.random.integers(2, size=(32, 1)).astype(np.float32)
        return self.seeing(self.pays)

    @staticmethod
    def seeing(pays):
        return Observation(pays[..., None], np.ones((len(pays), 1, 1, 2), bool))

    def step(self, actions):
        pays, cut = self.pays, np.full(32, self.truncates)
        return Step(self._start(), pays, ~cut, cut, self.seeing(pays))
