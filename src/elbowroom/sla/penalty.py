"""What a period's downtime costs under a contract, in the form that kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

TOLERANCE_MINUTES = 1e-7
"""Times closer than this are equal, so that rounding never turns a met budget into a breach."""


class Penalty(NamedTuple):
    """A linear charge past the budget, or stepped credits."""

    budget_minutes: float
    per_minute: float = 0.0
    cap: float = math.inf
    step_minutes: Floats = np.empty(0)
    """The downtimes, ascending, past which a larger credit is owed."""
    step_amounts: Floats = np.zeros(1)
    """What is owed once none, one, two and so on of the steps are passed."""

    def owed(self, downtime_minutes: Any) -> Any:
        """Return the penalty for a downtime, or for each of an array. Kernels compile this."""
        overrun = np.maximum(downtime_minutes - self.budget_minutes - TOLERANCE_MINUTES, 0.0)
        linear = (downtime_minutes - self.budget_minutes) * (overrun > 0.0) * self.per_minute
        passed = np.searchsorted(self.step_minutes, downtime_minutes - TOLERANCE_MINUTES)
        return np.minimum(linear, self.cap) + self.step_amounts[passed]

    def breached(self, downtime_minutes: Any) -> Any:
        """Return whether a downtime, or each of an array, is above the budget."""
        return downtime_minutes > self.budget_minutes + TOLERANCE_MINUTES

    def scaled(self, share: float) -> "Penalty":
        """Return the schedule for a share of the budget: thresholds scaled, amounts not."""
        return self._replace(
            budget_minutes=self.budget_minutes * share, step_minutes=self.step_minutes * share
        )

    @property
    def thresholds(self) -> Floats:
        """The downtimes, ascending, at which the schedule steps or bends."""
        capped = self.per_minute > 0 and self.cap < math.inf
        bends = [self.budget_minutes + self.cap / self.per_minute] if capped else []
        return np.unique([self.budget_minutes, *bends, *self.step_minutes])

    @property
    def final_slope(self) -> float:
        """What a minute costs past the last threshold."""
        return self.per_minute if self.cap == math.inf else 0.0
