"""Choosing the lattice: its steps are halved until the answers stop moving."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from elbowroom.runtime.kernels import in_threads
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
_MOST_BLURRED = 0.005
_MOST_POINTS = 70_000
_MOST_REFINED_CELLS = 5e7  # about two seconds a pass
_MOST_RENEWAL_TERMS = 3e7  # failures times lattice points, over all modes: about as long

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
    converged: bool = True

    @property
    def cheapest(self) -> Evaluation:
        """`evaluation`, or a fixed mode's where that undercuts it by the lattice's error."""
        return min(self.evaluation, *self.fixed, key=lambda each: each.expected_cost)


def _finer(solver: Solver) -> Solver | None:
    """Return a solver with half the step, unless that would take too long."""
    problem, points = solver.problem, 2 * len(solver.problem.downtimes)
    model, left = problem.model, problem.model.period_minutes - problem.start.elapsed_minutes
    terms = sum(points * min(left / mode.mttf_minutes, points) for mode in model.operator.modes)
    slow = 2 * problem.cells > _MOST_REFINED_CELLS and problem.lattice.resolution >= 8 * _COARSEST
    if slow or terms > _MOST_RENEWAL_TERMS or points > _MOST_POINTS:
        return None
    try:
        return Solver(model, problem.start, 2 * problem.lattice.resolution)
    except TooLargeError:
        return None


def _refine(
    model: Model,
    start: Start,
    work: Callable[[Solver], tuple[Answer, Sequence[Evaluation]]],
    strict: bool = True,
) -> tuple[Solver, Answer, Sequence[Evaluation], float, bool]:
    """Do `work` on ever finer lattices until the evaluations that it returns settle.

    Returns the last solver, what `work` returned there, the last relative change in cost, and
    whether they settled. If `strict`, a problem on which they do not is refused.
    """
    solver = Solver(model, start, 2 * _COARSEST)  # first, so that too large a one is refused soon
    (answer, evaluations), (_, coarser) = in_threads(
        lambda first: work(solver if first else Solver(model, start, _COARSEST)), (True, False)
    )
    while True:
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
        blurred = max(solver.problem.lattice.blurred(mode.repair) for mode in model.operator.modes)
        excess = max(
            cost_change / COST_TOLERANCE, risk_change / BREACH_TOLERANCE, blurred / _MOST_BLURRED
        )
        if excess <= 1 or (finer := _finer(solver)) is None:
            break
        solver, coarser = finer, evaluations
        answer, evaluations = work(solver)
    converged = excess <= _SLACK_AT_THE_LIMIT
    if strict and not converged:
        raise TooLargeError(
            f"{model.source}: the outages are too many or too short, beside the error budget, to "
            "follow exactly; `sla plan` gives a simulated answer"
        )
    return solver, answer, evaluations, cost_change, converged


def solve(model: Model, start: Start = PERIOD_START, *, strict: bool = True) -> Optimum:
    """Find one operator's cheapest policy, and evaluate it and every fixed mode.

    A caller that will check `converged`, or needs only the policy, may turn `strict` off.
    """
    fixed = [Policy.always(model, mode) for mode in range(len(model.operator.modes))]

    def work(solver: Solver) -> tuple[Solution, list[Evaluation]]:
        solution = solver.optimise()
        return solution, [solver.evaluate(policy) for policy in (solution.policy, *fixed)]

    solver, solution, (best, *others), cost_change, converged = _refine(model, start, work, strict)
    return Optimum(solver, solution, best, tuple(others), cost_change, converged)


def evaluate_policy(model: Model, policy: Policy, start: Start = PERIOD_START) -> Evaluation:
    """Evaluate any one operator's policy exactly."""
    return _refine(model, start, lambda solver: (None, [solver.evaluate(policy)]))[2][0]
