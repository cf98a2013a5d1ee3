"""Exact dynamic programming for one operator, on a lattice of downtimes."""

from elbowroom.sla.solver.evaluation import Evaluation, Tier
from elbowroom.sla.solver.induction import Solution, Solver
from elbowroom.sla.solver.refinement import Optimum, evaluate_policy, solve

__all__ = ["Evaluation", "Optimum", "Solution", "Solver", "Tier", "evaluate_policy", "solve"]
