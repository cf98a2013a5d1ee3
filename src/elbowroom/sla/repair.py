"""Repair times: the distributions, with the exact integrals that the solver needs."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads `special` on first use: a simulation never needs it

from elbowroom.sla.penalty import TOLERANCE_MINUTES, Floats

_LOG_SPACING = 0.004  # between the lengths that stand for any continuous distribution


class Family(IntEnum):
    """The forms that all repair times take; fixed is empirical, and exponential is Weibull."""

    EMPIRICAL = 0
    NORMAL = 1
    LOGNORMAL = 2
    WEIBULL = 3


@dataclass(frozen=True, eq=False)
class Repair:
    """The distribution of an outage's counted length, in minutes.

    A draw is `scale * exp(spread * Z)` if lognormal, `scale + spread * Z` clipped at zero if
    normal, and `scale * E ** spread` if Weibull, for a standard normal Z and exponential E.
    It is then clipped at `cap_minutes`, and counts as zero if under `shortest_minutes`.
    """

    family: Family
    scale: float = 0.0
    spread: float = 0.0
    values: Floats = field(default_factory=lambda: np.empty(0))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    cap_minutes: float = math.inf
    shortest_minutes: float = 0.0

    @classmethod
    def empirical(cls, values: Any, weights: Any = None) -> "Repair":
        """Return the distribution of these lengths, equally likely unless weighted."""
        distinct, which = np.unique(np.asarray(values, float), return_inverse=True)
        totals = np.bincount(which, weights).astype(float)
        return cls(Family.EMPIRICAL, values=distinct, weights=totals / totals.sum())

    @classmethod
    def from_moments(cls, family: Family, mean: float, sd: float) -> "Repair":
        """Return the member of a family whose duration has this mean and standard deviation."""
        if mean == 0 or sd <= mean * 1e-6:
            return cls.empirical([mean])
        if family == Family.NORMAL:
            return cls(family, mean, sd)
        log_second_moment = math.log1p((sd / mean) ** 2)  # of the duration over its mean
        if family == Family.LOGNORMAL:
            return cls(family, mean / math.exp(log_second_moment / 2), log_second_moment**0.5)
        low, high = 0.0, 64.0  # bisection, because scipy.optimize takes 0.2 s to import
        for _ in range(70):
            spread = (low + high) / 2
            narrow = math.lgamma(1 + 2 * spread) - 2 * math.lgamma(1 + spread) < log_second_moment
            low, high = (spread, high) if narrow else (low, spread)
        return cls(family, mean / math.gamma(1 + spread), spread)

    @cached_property
    def mean_minutes(self) -> float:
        """The mean counted length."""
        return float(self.limited_mean(1e15))

    @cached_property
    def atoms(self) -> tuple[Floats, Floats]:
        """The lengths above zero that have a probability of their own, and those probabilities."""
        lengths, chances = np.minimum(self.values, self.cap_minutes), self.weights
        if self.family != Family.EMPIRICAL and self.cap_minutes < math.inf:
            lengths = np.array([self.cap_minutes])
            chances = self._plain_survival(lengths)
        counted = lengths >= max(self.shortest_minutes - TOLERANCE_MINUTES, TOLERANCE_MINUTES)
        lengths, which = np.unique(lengths[counted], return_inverse=True)
        return lengths, np.bincount(which, chances[counted]).astype(float)

    @cached_property
    def peaks(self) -> tuple[Floats, Floats, Floats]:
        """The lengths, probabilities and widths of the atoms and of any continuous rest."""
        lengths, chances = self.atoms
        if self.family == Family.EMPIRICAL:
            return lengths, chances, np.zeros(len(lengths))
        width = self.spread * (1.0 if self.family == Family.NORMAL else self.scale)
        rest = float(self.survival(0.0) - chances.sum())
        return np.r_[lengths, self.scale], np.r_[chances, rest], np.r_[0 * lengths, width]

    def limited_mean(self, limit_minutes: Any) -> Floats:
        """Return E[min(R, limit)], the integral of the survival function."""
        limit = np.minimum(limit_minutes, self.cap_minutes)
        if not self.shortest_minutes:
            return self._plain_mean(limit)
        shortest = max(self.shortest_minutes - TOLERANCE_MINUTES, 0.0)
        counted = self._plain_survival(shortest) * (self.cap_minutes >= shortest)
        longer = self._plain_mean(np.maximum(limit, shortest)) - self._plain_mean(shortest)
        return np.minimum(limit, shortest) * counted + longer

    def survival(self, minutes: Any) -> Floats:
        """Return P(R > minutes)."""
        shortest = max(self.shortest_minutes - TOLERANCE_MINUTES, 0.0)
        below_cap = (minutes < self.cap_minutes) & (self.cap_minutes >= shortest)
        return self._plain_survival(np.maximum(minutes, shortest)) * below_cap

    def pmf(self, period_minutes: float) -> tuple[Floats, Floats]:
        """Return lengths above zero and their probabilities, with the true mean up to a period."""
        if self.family == Family.EMPIRICAL or not self.mean_minutes:
            return self.atoms
        longest = min(period_minutes, self.cap_minutes)
        low, high = np.log([min(self.mean_minutes, longest) / 300, longest]) / _LOG_SPACING
        lengths = np.append(np.exp(np.arange(int(low), int(high) - 1) * _LOG_SPACING), longest)
        survival = np.diff(self.limited_mean(lengths), prepend=0.0) / np.diff(lengths, prepend=0.0)
        masses = -np.diff(survival, append=0.0)
        return lengths[masses > 1e-13], masses[masses > 1e-13]

    def rounded_pmf(self, step_minutes: float, count: int, most_raised: float = 0.0) -> Floats:
        """Return the probability of 0, 1, 2... steps for the length rounded to steps.

        A length is shared between its two neighbours so that the mean is kept. Of the probability
        that this moves from short outages to zero, up to `most_raised` goes to one step instead.
        """
        cdf = 1 - np.diff(self.limited_mean(np.arange(count + 1) * step_minutes)) / step_minutes
        if most_raised:
            cdf[0] -= np.clip(cdf[0] - 1 + self.survival(TOLERANCE_MINUTES), 0.0, most_raised)
        cdf[1:] -= cdf[:-1]
        return cdf

    def _standard(self, minutes: Any) -> Floats:
        """Return the Z or E whose draw is this length."""
        if self.family == Family.NORMAL:
            return (minutes - self.scale) / self.spread
        log_ratio = np.log(np.maximum(minutes, 1e-300) / self.scale) / self.spread
        return log_ratio if self.family == Family.LOGNORMAL else np.exp(np.minimum(log_ratio, 700))

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        """By the count of `values` passed: the chance of the rest, and the mean's part so far."""
        longer = np.append(np.cumsum(self.weights[::-1])[::-1], 0.0)
        return longer, np.append(0.0, np.cumsum(self.values * self.weights))

    def _plain_survival(self, minutes: Any) -> Floats:
        """Return P(R > minutes) before the cap and the shortest outage apply."""
        if self.family == Family.EMPIRICAL:
            return self._tables[0][np.searchsorted(self.values, minutes, "right")]
        standard = self._standard(minutes)
        return np.exp(-standard) if self.family == Family.WEIBULL else scipy.special.ndtr(-standard)

    def _plain_mean(self, limit: Any) -> Floats:
        """Return E[min(R, limit)] before the cap and the shortest outage apply."""
        if self.family == Family.EMPIRICAL:
            (longer, sums), place = self._tables, np.searchsorted(self.values, limit, "right")
            return sums[place] + limit * longer[place]
        if self.family == Family.NORMAL:
            low, high = self._standard(0.0), self._standard(limit)
            densities = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / math.sqrt(2 * math.pi)
            shorter = (
                self.scale * (scipy.special.ndtr(high) - scipy.special.ndtr(low))
                + self.spread * densities
            )
        elif self.family == Family.LOGNORMAL:
            mean = self.scale * math.exp(self.spread**2 / 2)
            shorter = mean * scipy.special.ndtr(self._standard(limit) - self.spread)
        else:
            mean = self.scale * math.gamma(1 + self.spread)
            shorter = mean * scipy.special.gammainc(1 + self.spread, self._standard(limit))
        return shorter + limit * self._plain_survival(limit)

    def scaled(self, factor: float) -> "Repair":
        """Return the distribution with every draw multiplied, before any cap."""
        if self.family == Family.EMPIRICAL:
            return Repair(self.family, values=self.values * factor, weights=self.weights)
        spread = self.spread * (factor if self.family == Family.NORMAL else 1.0)
        return Repair(self.family, self.scale * factor, spread)
