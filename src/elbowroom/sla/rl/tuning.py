"""Searching a learner's settings for the least regret on a scenario."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from elbowroom.learn import training, tuning
from elbowroom.learn.tuning import Run, TuningTrial
from elbowroom.results import Progress, no_progress
from elbowroom.sla.rl.problem import (
    LearningProblem,
    regret_of,
)
from elbowroom.sla.rl.training import algorithm_named, problem_of, usual_algorithm
from elbowroom.sla.scenario import Scenario


@dataclass(frozen=True)
class TuningResult:
    """The trials of a search. The first has the default settings."""

    algorithm: str
    optimal_cost: float
    best: TuningTrial
    trials: tuple[TuningTrial, ...]


def _regret(problem: LearningProblem, optimal_cost: float, run: Run) -> float:
    settings, seed = run
    learner = training.start(problem.task(settings), settings, seed)
    training.run(learner)
    return regret_of(problem.grade(learner.agent(), settings).expected_cost, optimal_cost)


def tune(
    scenario: Scenario,
    algorithm: str | None = None,
    *,
    trials: int = 12,
    seeds: int = 3,
    at_once: int = 4,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> TuningResult:
    """Score each trial by its mean regret over seeds, on local cores or a Dask `scheduler`.

    `settings` are held fixed. Trials are proposed `at_once` at a time, which keeps up to
    `at_once * seeds` workers busy.
    """
    algorithm = usual_algorithm(scenario) if algorithm is None else algorithm_named(algorithm)
    problem = problem_of(scenario)
    start = problem.defaults(algorithm).changed(settings or {})
    optimal_cost = problem.optimum().expected_cost
    tried = tuning.search(
        partial(_regret, problem, optimal_cost),
        start,
        fixed=frozenset(settings or ()),
        trials=trials,
        seeds=seeds,
        at_once=at_once,
        seed=seed,
        scheduler=scheduler,
        progress=progress,
    )
    return TuningResult(
        algorithm, optimal_cost, min(tried, key=lambda one: one.regret), tuple(tried)
    )
