"""Choosing the lattice: its steps are halved until the answers stop moving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from elbowroom.sla.model import PERIOD_START, Model, Start
from elbowroom.sla.policy import Policy
from elbowroom.sla.solver.evaluation import Evaluation
from elbowroom.sla.solver.induction import Solution, Solver
from elbowroom.sla.solver.problem import TooLargeError

COST_TOLERANCE = 0.001
"""The relative change in a cost that the last halving may make."""
BREACH_TOLERANCE = 0.001

_COARSEST = 64
_SLACK_AT_THE_LIMIT = 3  # where a finer lattice is too large, this many tolerances will do

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Optimum:
    """The best policy, on a lattice that has been checked."""

    solver: Solver
    """For further passes on that lattice."""
    solution: Solution
    evaluation: Evaluation
    fixed: tuple[Evaluation, ...]
    """Of keeping to each mode."""
    cost_change: float
    """The largest relative change in these costs that the last halving of the lattice made."""

    @property
    def cheapest(self) -> Evaluation:
        """`evaluation`, or a fixed mode's where that undercuts it by the lattice's error."""
        return min(self.evaluation, *self.fixed, key=lambda each: each.expected_cost)


def _refine(
    model: Model, start: Start, work: Callable[[Solver], tuple[Answer, Sequence[Evaluation]]]
) -> tuple[Solver, Answer, Sequence[Evaluation], float]:
    """Do `work` on ever finer lattices until the evaluations that it returns settle.

    Returns the last solver, what `work` returned there, and the last relative change in cost.
    """
    solver = Solver(model, start, 2 * _COARSEST)  # first, so that too large a one is refused soon
    _, coarser = work(Solver(model, start, _COARSEST))
    while True:
        answer, evaluations = work(solver)
        # A cost that is next to nothing beside the penalties is held to their scale instead.
        floor = 1e-6 * abs(solver.problem.closing_costs()).max() + 1e-12
        pairs = list(zip(coarser, evaluations, strict=True))
        cost_change = max(
            abs(old.expected_cost - new.expected_cost) / max(new.expected_cost, floor)
            for old, new in pairs
        )
        risk_change = max(
            abs(old.breach_probability - new.breach_probability) for old, new in pairs
        )
        excess = max(cost_change / COST_TOLERANCE, risk_change / BREACH_TOLERANCE)
        if excess <= 1:
            break
        try:
            solver = Solver(model, start, 2 * solver.problem.lattice.resolution)
        except TooLargeError:
            if excess > _SLACK_AT_THE_LIMIT:
                raise
            break
        coarser = evaluations
    return solver, answer, evaluations, cost_change


def solve(model: Model, start: Start = PERIOD_START) -> Optimum:
    """Find one operator's cheapest policy, and evaluate it and every fixed mode."""
    fixed = [Policy.always(model, mode) for mode in range(len(model.operator.modes))]

    def work(solver: Solver) -> tuple[Solution, list[Evaluation]]:
        solution = solver.optimise()
        return solution, [solver.evaluate(policy) for policy in (solution.policy, *fixed)]

    solver, solution, (best, *others), cost_change = _refine(model, start, work)
    return Optimum(solver, solution, best, tuple(others), cost_change)


def evaluate_policy(model: Model, policy: Policy, start: Start = PERIOD_START) -> Evaluation:
    """Evaluate any one operator's policy exactly."""
    return _refine(model, start, lambda solver: (None, [solver.evaluate(policy)]))[2][0]
