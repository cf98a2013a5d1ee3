"""One operator's scenario, prepared for each learner."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from elbowroom.learn.settings import (
    DQNSettings,
    PPOSettings,
    QSettings,
    ReinforceSettings,
    Settings,
)
from elbowroom.learn.task import Agent
from elbowroom.sla.learning.periods import Periods, Practice
from elbowroom.sla.learning.problem import Grade
from elbowroom.sla.learning.survey import survey
from elbowroom.sla.learning.task import PeriodTask, View, policy_of
from elbowroom.sla.learning.views import BandView, CellView
from elbowroom.sla.model import Model
from elbowroom.sla.policy import Policy
from elbowroom.sla.solver import Optimum, solve

DECISIONS = 30
"""About how many choices a period has in training. What one review's choice changes in a period
of hundreds is lost in the noise, so a choice is held over several."""

BATCH = {"q": 2048, "dqn": 1024, "ppo": 1024, "reinforce": 512}
SCATTERED = 0.5

_MOST_FAILURES = 400_000_000  # to simulate in one training: about 20 s


class SingleProblem:
    """Tasks scaled to a model, and exact grades."""

    def __init__(self, model: Model) -> None:
        self.model, self.survey = model, survey(model)
        operator = model.operator
        commits = any(mode.lead_minutes or mode.term_minutes for mode in operator.modes)
        self._modes_seen = len(operator.modes) if operator.switch_cost or commits else 0
        self._hold = max(round(model.reviews / DECISIONS), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return SingleProblem, (self.model,)  # a worker has no use for the solver's arrays

    def defaults(self, algorithm: str) -> Settings:
        times, modes = math.ceil(self.model.reviews / self._hold), len(self.model.operator.modes)
        cells = times, len(self.survey.edges) + 1, max(self._modes_seen, 1)
        table_steps = min(20_000 * cells[0] * cells[1] * modes, 120_000_000)
        network: dict[str, Any] = {"hidden": (32, 32)}
        settings = {
            "q": QSettings(
                steps=table_steps,
                cells=cells,
                alpha=1e-5,
                final_alpha=1e-5,
                warmup=6,
                final_epsilon=0.8,
            ),
            "dqn": DQNSettings(
                steps=3_000_000, minibatch=1024, replay=200_000, final_epsilon=0.2, **network
            ),
            "reinforce": ReinforceSettings(steps=8_000_000, minibatch=4096, **network),
            "ppo": PPOSettings(steps=4_000_000, minibatch=2048, gae_lambda=0.5, **network),
        }[algorithm]
        affordable = _MOST_FAILURES * times / (self.survey.failures + 1)
        return settings.changed({"steps": int(min(settings.steps, affordable))})

    def _view(self, settings: Settings) -> View:
        reviews, found = self.model.reviews, self.survey
        if isinstance(settings, QSettings):
            return CellView(reviews, max(self._modes_seen, 1), found.edges)
        return BandView(reviews, self._modes_seen, found.thresholds, found.fine_edges)

    def task(self, settings: Settings) -> PeriodTask:
        found = self.survey
        practice = Practice(
            shortest_hold=1 if found.failures < DECISIONS else self._hold,
            longest_hold=self._hold,
            scattered=SCATTERED,
            start_edges=np.append(0.0, found.edges),
            rebate_per_minute=found.cheapest_per_minute,
        )
        periods = Periods(self.model, BATCH[settings.algorithm], practice)
        return PeriodTask(periods, self._view(settings), found.cost_scale)

    @cached_property
    def solved(self) -> Optimum:
        """The exact solution, which only grading reads."""
        return solve(self.model)

    def grade_policy(self, policy: Policy) -> Grade:
        """Evaluate a policy exactly, on the lattice on which the optimum was found."""
        evaluation = self.solved.solver.evaluate(policy)
        return Grade(evaluation.expected_cost, evaluation.breach_probability, policy)

    def grade(self, agent: Agent, settings: Settings) -> Grade:
        return self.grade_policy(policy_of(agent, self.model, self._view(settings)))

    def optimum(self) -> Grade:
        best = self.solved.evaluation
        return Grade(best.expected_cost, best.breach_probability, best.policy)

    def baselines(self) -> dict[str, float]:
        named = zip(self.model.operator.mode_names, self.solved.fixed, strict=True)
        return {f"always:{name}": evaluation.expected_cost for name, evaluation in named} | {
            "random": self.grade_policy(Policy.random(self.model)).expected_cost
        }
