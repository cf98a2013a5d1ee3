"""Time and steps to 1% regret on slice-daily.yaml: our PPO, SBX's and Stable-Baselines3's.

Every learner gets the same task: our features, exploring starts and reward scale, 1,024
environments, γ = 1 and two layers of 32 units. Its greedy policy is graded exactly after every
update. The goal is met at the first grade of 1% or less that then holds for 32,768 more steps.

Each run is a process of its own on one thread, timed in CPU seconds from its start, less the time
spent grading. Bytecode, our kernels and JAX's compilations are cached for all.

`python -m benchmarks.peers` takes about three minutes, and needs the `peers` group.
`python -m benchmarks.peers tune [LIBRARY]` searches `GRID` on other seeds, and prints `TUNED`.
"""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import platformdirs

from benchmarks.measure import SHARED, Row, show

DAILY = SHARED / "scenarios" / "slice-daily.yaml"
GOAL, HOLD_STEPS, ENVS, MINIBATCH = 0.01, 32_768, 1024, 2048
SEEDS, MOST_STEPS = range(9), 1_000_000
TUNING_SEEDS, MOST_TUNING_STEPS = range(100, 105), 100_000
NAMES = {"elbowroom": "elbowroom", "stable_baselines3": "Stable-Baselines3", "sbx": "SBX"}

Settings, Point = dict[str, Any], tuple[float, ...]
GRID = {
    "epochs": (2, 6),
    "horizon": (8, 16),
    "learning_rate": (0.003, 0.01, 0.03),
    "entropy": (0.0, 0.02),
}
TUNED: dict[str, list[Point]] = {
    "elbowroom": [(6, 16, 0.003, 0.0), (2, 8, 0.03, 0.02)],
    "stable_baselines3": [(6, 16, 0.03, 0.02), (2, 16, 0.003, 0.0)],
    "sbx": [(2, 8, 0.01, 0.0)],
}
"""Each library's point of `GRID` with the fewest steps, and that with the least time if another."""

Check = Callable[[int, Callable[[Any], Any]], bool]
"""Given the steps so far and the greedy policy, it says whether to go on."""


class Outcome(NamedTuple):
    """What it took to meet the goal, or to give up."""

    seconds: float
    steps: float
    """Infinite if the goal was not met."""


def _ours(settings: Settings, seed: int, go_on: Check) -> None:
    """Make the calls of `sla.train`, but for its solving and grading."""
    import numpy as np

    from elbowroom import sla

    scenario, _ = sla.load(DAILY), sla.train  # which imports what it needs, as for any caller
    from elbowroom.learn import training
    from elbowroom.learn.task import Observation
    from elbowroom.runtime import blas
    from elbowroom.sla.rl.training import problem_of

    problem = problem_of(scenario)
    chosen = problem.defaults("ppo").changed(settings | {"minibatch": MINIBATCH})

    def act(seen: Any) -> Any:
        mask = np.ones((len(seen), 1, 1, 2), bool)
        return learner.agent().act(Observation(seen[:, None], mask)).ravel()

    with blas.one_thread():
        learner = training.start(problem.task(chosen), chosen, seed)
        learner.improve()
        while go_on(learner.steps, act):
            learner.improve()


def _peer(library: str, settings: Settings, seed: int, go_on: Check) -> None:
    import numpy as np
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecEnv

    from elbowroom import sla

    envs = sla.SLAVectorEnv(DAILY, ENVS, features=True, training=True)

    class Batch(VecEnv):
        def reset(self) -> Any:
            return envs.reset(seed=seed)[0]

        def step_async(self, actions: Any) -> None:
            self.actions = actions

        def step_wait(self) -> Any:
            _, rewards, ends, _, _ = envs.step(self.actions)
            return envs.reset(options={"reset_mask": ends})[0], rewards, ends, [{}] * ENVS

        def get_attr(self, *_: object) -> Any:
            return [None]

        close = env_is_wrapped = env_method = set_attr = get_attr

    class Checking(BaseCallback):
        going = True

        def _on_rollout_start(self) -> None:
            if agent.num_timesteps:
                self.going = go_on(agent.num_timesteps, act)

        def _on_step(self) -> bool:
            return self.going

    def act(seen: Any) -> Any:
        return np.asarray(agent.predict(seen, deterministic=True)[0])

    if library == "sbx":
        from flax.linen import relu
        from sbx import PPO
    else:
        import torch
        from stable_baselines3 import PPO
        from torch.nn import ReLU as relu

        torch.set_num_threads(1)
    agent = PPO(
        "MlpPolicy",
        Batch(ENVS, envs.single_observation_space, envs.single_action_space),
        learning_rate=settings["learning_rate"],
        n_steps=settings["horizon"],
        batch_size=MINIBATCH,
        n_epochs=settings["epochs"],
        gamma=1,
        gae_lambda=0.5,
        ent_coef=settings["entropy"],
        policy_kwargs={"net_arch": [32, 32], "activation_fn": relu},
        seed=seed,
    )
    agent.learn(2 * MOST_STEPS, Checking())


@cache
def _grader() -> Any:
    from elbowroom import sla

    return sla.SLAEnv(DAILY, features=True)


def _run_here(library: str, settings: Settings, seed: int, most: int) -> Outcome:
    """Train in this process, whose CPU seconds so far count."""
    grading, met, last = 0.0, None, Outcome(math.inf, math.inf)

    def go_on(steps: int, act: Callable[[Any], Any]) -> bool:
        nonlocal grading, met, last
        started = time.process_time()
        last = Outcome(started - grading, steps)
        met = (met or last) if _grader().regret(act, batched=True) <= GOAL else None
        grading += time.process_time() - started
        return steps < (met.steps + HOLD_STEPS if met else most)

    if library == "elbowroom":
        _ours(settings, seed, go_on)
    else:
        _peer(library, settings, seed, go_on)
    return met or last._replace(steps=math.inf)


def _run_each(library: str, settings: Settings, seeds: list[int], most: int) -> Iterator[Outcome]:
    """The first run's time includes the process's start, and later runs' do not."""
    before = 0.0
    for seed in seeds:
        outcome = _run_here(library, settings, seed, most)
        yield outcome._replace(seconds=outcome.seconds - before)
        before = time.process_time()


def _run(library: str, point: Point, seeds: list[int], most: int = MOST_STEPS) -> list[Outcome]:
    """Call `_run_each` in a new process. An empty point stands for our defaults."""
    arguments = library, dict(zip(GRID, point, strict=False)), seeds, most
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(platformdirs.user_cache_path("elbowroom") / "peers"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    line = [sys.executable, "-m", "benchmarks.peers", "here", json.dumps(arguments)]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [Outcome(*each) for each in json.loads(done.stdout.splitlines()[-1])]


def tune(library: str) -> list[Point]:
    """Return the points with the least median steps and seconds. Means break ties."""
    steps, seconds = {}, {}
    for point in product(*GRID.values()):
        runs = _run(library, point, [*TUNING_SEEDS], MOST_TUNING_STEPS)
        taken = [min(run.steps, 2 * MOST_TUNING_STEPS) for run in runs]
        steps[point] = statistics.median(taken), statistics.mean(taken)
        seconds[point] = statistics.median(
            r.seconds if r.steps < math.inf else math.inf for r in runs
        )
        print(point, [run.steps for run in runs], f"{seconds[point]:.3f} s", file=sys.stderr)
    return list(dict.fromkeys([min(steps, key=steps.get), min(seconds, key=seconds.get)]))


def _span(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def rows() -> Iterator[Row]:
    """Give medians and ranges over seeds. A ratio is to our settings with the fewest steps."""
    entries = [(library, point) for library in NAMES for point in TUNED[library]]
    entries = [entries[0], ("elbowroom", ()), *(e for e in entries if e[0] != "elbowroom")]
    runs: dict[Any, list[Outcome]] = {entry: [] for entry in entries}
    for seed in (TUNING_SEEDS[0], *SEEDS):  # in turns, so that all meet the same load
        for library, point in entries:
            [outcome] = _run(library, point, [seed])
            if seed in SEEDS:  # the first round warms the caches
                runs[library, point].append(outcome)
    seconds, said = {}, {}
    for entry, outcomes in runs.items():
        times, steps = map(list, zip(*outcomes, strict=True))
        seconds[entry] = statistics.median(times)
        said[entry] = f"{_span(times, '.2f')} CPU s, {_span(steps, ',.0f')} steps"
    what, (ours, defaults, *peers) = "PPO to 1% regret on slice-daily.yaml", entries
    for library, point in peers:
        aims = ("",) if len(TUNED[library]) == 1 else (", fewest steps", ", least time")
        aim = aims[TUNED[library].index(point)]
        theirs = f"{NAMES[library]}{aim}: {said[library, point]}"
        yield Row(what, said[ours], theirs, seconds[library, point] / seconds[ours], "5x")
    yield Row(f"{what}, with our defaults", said[defaults])


if __name__ == "__main__":
    if sys.argv[1:2] == ["here"]:
        print(json.dumps([*_run_each(*json.loads(sys.argv[2]))]))
    elif sys.argv[1:2] == ["tune"]:
        print({library: tune(library) for library in sys.argv[2:] or NAMES})
    else:
        show(rows())
