"""Training from start to end, in a way that Ctrl-C never leaves half updated."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast, overload

from elbowroom.learn.learner import Learner
from elbowroom.learn.network import Network
from elbowroom.learn.settings import DeepSettings, LearnerSettings, QSettings
from elbowroom.learn.task import Agent, Task
from elbowroom.results import Progress, no_progress
from elbowroom.runtime import blas

if TYPE_CHECKING:
    from elbowroom.learn.gym import Environment, GymPolicy
    from elbowroom.learn.tabular import QTable

_LEARNERS = {
    "q": ("tabular", "QLearning"),
    "dqn": ("dqn", "DQN"),
    "reinforce": ("policy_gradient", "Reinforce"),
    "ppo": ("policy_gradient", "PPO"),
}
ALGORITHMS = tuple(_LEARNERS)


def start(task: Task, settings: LearnerSettings, seed: int = 0, steps: int = 0) -> Learner[Any]:
    """Return the learner that these settings are for."""
    module, name = _LEARNERS[settings.algorithm]
    return getattr(import_module(f"elbowroom.learn.{module}"), name)(task, settings, seed, steps)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C to the end of the block, so that no update is left half made."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    pressed: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


@blas.one_thread()
def run(learner: Learner[Any], until: float = 1.0, progress: Progress = no_progress) -> None:
    """Train until a share of the steps is done. After Ctrl-C the learner can go on."""
    while learner.done < until:
        pause = time.monotonic() + 0.1
        with _interrupts_held():
            learner.improve()
            while learner.done < until and time.monotonic() < pause:
                learner.improve()
        progress(learner.done)


@overload
def train(
    task: Task, settings: DeepSettings, seed: int = 0, progress: Progress = ...
) -> Network: ...
@overload
def train(task: Task, settings: QSettings, seed: int = 0, progress: Progress = ...) -> "QTable": ...
@overload
def train(
    task: "Environment", settings: LearnerSettings, seed: int = 0, progress: Progress = ...
) -> "GymPolicy": ...
def train(
    task: "Task | Environment",
    settings: LearnerSettings,
    seed: int = 0,
    progress: Progress = no_progress,
) -> "Agent | GymPolicy":
    """Train on a task, or on a Gymnasium environment or id, and return the greedy policy."""
    if isinstance(task, str) or hasattr(task, "action_space"):
        return _train_on_environment(cast("Environment", task), settings, seed, progress)
    learner = start(task, settings, seed)
    run(learner, progress=progress)
    return learner.agent()


def _train_on_environment(
    env: "Environment", settings: LearnerSettings, seed: int, progress: Progress
) -> "GymPolicy":
    from elbowroom.learn.gym import GymPolicy, GymTask

    task = GymTask(env, settings.gamma, tabular=isinstance(settings, QSettings))
    if isinstance(settings, QSettings) and not settings.cells:
        settings = settings.changed({"cells": task.codec.cells})
    learner = start(task, settings, seed)
    run(learner, progress=progress)
    return GymPolicy(learner.agent(), task.codec)
