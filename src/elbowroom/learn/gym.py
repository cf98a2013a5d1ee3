"""Gymnasium's conventions: any environment with discrete actions as a task, and vector resets."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from elbowroom.errors import InputError
from elbowroom.learn.task import Actions, Agent, Flags, Floats, Observation, Step

Environment = str | gymnasium.Env[Any, Any] | VectorEnv[Any, Any, Any]
"""A registered id, an environment to be copied, or a vector environment."""

_COPIES = 32
_PROBE_STEPS = 100


def reset_arguments(
    count: int,
    seed: int | Sequence[int | None] | None,
    options: dict[str, Any] | None,
    started: bool,
) -> tuple[Flags, int | None, list[int | None] | None]:
    """Check what a vector environment's `reset` was given: a mask, and one seed or a list."""
    mask = np.asarray((options or {}).get("reset_mask", np.ones(count, np.bool_)))
    if mask.shape != (count,) or mask.dtype != np.bool_:
        raise InputError(f"reset_mask: give an array of {count} booleans")
    if not (started or mask.all()):
        raise gymnasium.error.ResetNeeded("call reset() before a reset with a mask")
    if seed is None or isinstance(seed, int | np.integer):
        return mask, None if seed is None else int(seed), None
    if len(seed) != count:
        raise InputError(f"seed: give one number, or a list of {count}")
    return mask, None, [None if one is None else int(one) for one in seed]


def step_limit(max_episode_steps: int | None) -> int | None:
    """Check a limit on an episode's steps. As in `gymnasium.make`, -1 means none."""
    if max_episode_steps is None or max_episode_steps == -1:
        return None
    if max_episode_steps < 1:
        raise InputError(f"max_episode_steps: {max_episode_steps} is too few; give 1 or more")
    return max_episode_steps


def _counts(space: spaces.Space[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]] | None:
    """Return how many values each part of a discrete space takes, and the first of each."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n]), np.array([space.start])
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel(), np.zeros(space.shape, np.int64).ravel()
    if isinstance(space, spaces.Tuple) and all(isinstance(s, spaces.Discrete) for s in space):
        return np.array([s.n for s in space]), np.array([s.start for s in space])
    return None


class Codec:
    """Turns an environment's observations into features, and a head's choices into its actions."""

    def __init__(
        self, observed: spaces.Space[Any], acted: spaces.Space[Any], tabular: bool
    ) -> None:
        self.observed, self.acted = observed, acted
        if (choices := _counts(acted)) is None:
            raise InputError(f"these learners need discrete actions, not {acted!s:.80}")
        if not observed.is_np_flattenable:
            raise InputError(f"these learners need observations of one size, not {observed!s:.80}")
        self.allowed, self._first = np.arange(choices[0].max()) < choices[0][:, None], choices[1]
        self.cells: tuple[int, ...] = ()
        """A table's cells, if the observations are discrete."""
        self._range: tuple[Any, Any] | None = None
        if tabular and (states := _counts(observed)) is not None:
            self.cells, self._range = tuple(states[0].tolist()), (states[1] - 0.5, states[0])
        elif tabular and isinstance(observed, spaces.Box) and observed.is_bounded():
            low, high = observed.low.ravel().astype(float), observed.high.ravel().astype(float)
            self._range = low, np.where(high > low, high - low, 1)
        elif tabular:
            raise InputError("a table needs discrete or bounded observations; use dqn or ppo")

    def observe(self, observations: Any, action_mask: Any = None) -> Observation:
        """Encode a sequence of observations. A table gets each part scaled to run from 0 to 1."""
        count = len(observations)
        if self._range is not None:
            features = (np.reshape(observations, (count, -1)) - self._range[0]) / self._range[1]
        elif isinstance(self.observed, spaces.Box):
            features = np.asarray(observations)
        else:
            features = np.array([spaces.flatten(self.observed, one) for one in observations])
        if not np.isfinite(features).all():
            raise InputError("an observation holds NaN or infinity; these learners need numbers")
        mask = np.tile(self.allowed, (count, 1, 1, 1))
        if np.size(action_mask) == mask.size and action_mask is not None:
            mask &= np.reshape(action_mask, mask.shape).astype(bool)
        return Observation(features.astype(np.float32).reshape(count, 1, -1), mask)

    def fits(self, observation: Any) -> bool:
        """Whether an observation has the space's size and, if that is discrete, is in its range."""
        if (states := _counts(self.observed)) is not None:
            values = np.ravel(observation)
            return len(values) == len(states[0]) and bool(
                ((states[1] <= values) & (values < states[1] + states[0])).all()
            )
        is_box = isinstance(self.observed, spaces.Box)
        return not is_box or np.size(observation) == spaces.flatdim(self.observed)

    def decode(self, choices: Actions) -> Any:
        """Return `[batch, 1, head]` as the actions of a vector environment."""
        values = choices[:, 0] + self._first
        if isinstance(self.acted, spaces.Tuple):
            return tuple(values.T)
        return values.reshape(len(values), *self.acted.shape or ()).astype(self.acted.dtype)


class GymTask:
    """One entity, with a head for each part of the action. `info["action_mask"]` is obeyed.

    Rewards are divided by the size of a random policy's returns. The step in which an environment
    resets shows the learner an absent entity, from which it learns nothing.
    """

    def __init__(self, env: Environment, gamma: float, tabular: bool = False) -> None:
        if isinstance(env, str):
            try:
                env = gymnasium.make_vec(env, _COPIES)
            except gymnasium.error.Error as error:
                raise InputError(f"{env}: {error}") from None
        elif not isinstance(env, VectorEnv):
            one = env
            env = SyncVectorEnv([lambda: copy.deepcopy(one)] * _COPIES)
        if env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP) != AutoresetMode.NEXT_STEP:
            raise InputError("a vector environment must reset on the next step, as is the default")
        self.envs: VectorEnv[Any, Any, Any] = env
        self.codec = Codec(env.single_observation_space, env.single_action_space, tabular)
        self.reward_scale = 1.0
        self.reward_scale = self._size_of_returns(gamma)

    def _size_of_returns(self, gamma: float) -> float:
        random, seen = np.random.default_rng(0), self.reset(0)
        returns, squares = np.zeros(self.envs.num_envs), []
        for _ in range(_PROBE_STEPS):
            scores = (1 + random.random(seen.mask.shape)) * seen.mask
            step = self.step(scores.argmax(axis=-1).astype(np.int32))
            seen, returns = step.observation, gamma * returns + step.reward[:, 0]
            squares.append(np.mean(returns**2))
            returns *= ~(step.terminated | step.truncated)
        return float(np.sqrt(np.mean(squares))) or 1.0

    def _observe(self, observations: Any, info: dict[str, Any]) -> Observation:
        if not isinstance(observations, np.ndarray):
            observations = list(iterate(self.envs.observation_space, observations))
        return self.codec.observe(observations, info.get("action_mask"))

    def reset(self, seed: int) -> Observation:
        self._ended: Flags = np.zeros(self.envs.num_envs, np.bool_)
        return self._observe(*self.envs.reset(seed=seed % 2**31))

    def step(self, actions: Actions) -> Step:
        observations, rewards, terminated, truncated, info = self.envs.step(
            self.codec.decode(actions)
        )
        if not np.isfinite(rewards).all():
            raise InputError("a reward is NaN or infinite; these learners need numbers")
        reached, resetting = self._observe(observations, info), self._ended
        self._ended = terminated | truncated
        seen = reached._replace(mask=reached.mask & ~self._ended[:, None, None, None])
        reward: Floats = (rewards / self.reward_scale).astype(np.float32)[:, None]
        return Step(seen, reward, terminated | resetting, np.array(truncated), reached)


@dataclass(frozen=True)
class GymPolicy:
    """A trained agent, which is called with an observation and returns the greedy action.

    Where the environment gives `info["action_mask"]`, pass it too: nothing was learned about the
    actions that it rules out.
    """

    agent: Agent
    codec: Codec

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        if not self.codec.fits(observation):
            raise InputError(
                f"{observation!s:.80} is no observation of {self.codec.observed!s:.80}"
            )
        actions = self.codec.decode(self.agent.act(self.codec.observe([observation], action_mask)))
        return tuple(part[0] for part in actions) if isinstance(actions, tuple) else actions[0]
