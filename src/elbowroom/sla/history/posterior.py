"""The posterior of a fit: credible intervals, a drift check, and a quadrature for forecasts.

The failure rate is Gamma distributed, with the fit's evidence as its shape and rate.
The overall scale of repair times is as uncertain as the mean of their logarithms.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from elbowroom.io.instants import show_time
from elbowroom.sla.history.estimate import Fit
from elbowroom.units import show_count, show_minutes

LEVEL = 0.9
"""The probability that a stated interval holds."""

FEW_OUTAGES = 10
_SIGNIFICANCE = 0.005
# Three-point Gauss-Hermite: the outer points are also the ends of a 92% interval.
_NODES = ((-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6))


class QuadratureNode(NamedTuple):
    """One point of the posterior, and its weight."""

    fit: Fit
    probability: float
    repair_scale: float
    """Its repair times over the log's."""


def _mttf_at(fit: Fit, probability: float) -> float:
    """Return the mttf at a quantile of the failure rate."""
    return fit.evidence_minutes / float(special.gammaincinv(fit.evidence_outages, probability))


def mttf_interval(fit: Fit) -> tuple[float, float]:
    """Return the credible interval of the mttf."""
    return _mttf_at(fit, (1 + LEVEL) / 2), _mttf_at(fit, (1 - LEVEL) / 2)


def _predictive_cdf(fit: Fit, outages: int, up_minutes: float) -> float:
    """Return the negative binomial probability of no more than some outages in some time up."""
    past = fit.evidence_minutes / (fit.evidence_minutes + up_minutes)
    return float(special.betainc(fit.evidence_outages, outages + 1, past)) if outages >= 0 else 0.0


def drift(fit: Fit, later: Fit) -> str | None:
    """Return how later outages differ from a fit, such as `more frequent`, if significantly."""
    if _predictive_cdf(fit, later.outages, later.up_minutes) < _SIGNIFICANCE:
        return "less frequent"
    if 1 - _predictive_cdf(fit, later.outages - 1, later.up_minutes) < _SIGNIFICANCE:
        return "more frequent"
    if not later.outages:
        return None
    count, mean, spread = fit.log_repairs()
    shift = np.log(later.repair_minutes).mean() - mean
    if (
        special.ndtr(-abs(shift) / spread / math.sqrt(1 / count + 1 / later.outages))
        < _SIGNIFICANCE
    ):
        return "typically longer" if shift > 0 else "typically shorter"
    return None


def warnings(fit: Fit) -> list[str]:
    """Say so if a fit rests on too little, or the rows after its window contradict it."""
    said = []
    if fit.outages < FEW_OUTAGES:
        count = f"only {show_count(fit.outages, 'outage')}" if fit.outages else "no outage"
        said.append(f"The fit rests on {count}, so it is very uncertain. Go by the intervals.")
    if fit.outages and (later := fit.later) and (change := drift(fit, later)):
        usual = later.up_minutes / fit.mttf_minutes
        downtime = usual * float(fit.repair_minutes @ fit.repair_weights)
        said.append(
            f"Rows after {show_time(fit.until)} contradict the fit, because outages became "
            f"{change}. They hold {show_count(later.outages, 'outage')} and "
            f"{show_minutes(later.downtime_minutes)} of downtime, where the fit expects "
            f"{usual:,.1f} and {show_minutes(downtime)}. "
            f"To follow them, remove `until`{' and `half_life: none`' if fit.literal else ''}."
        )
    return said


def predictive(fit: Fit) -> Fit:
    """Return the posterior predictive fit, which leaves room for what the log has not shown yet."""
    return replace(fit, literal=False)


def quadrature(fit: Fit, among: int = 1) -> tuple[QuadratureNode, ...]:
    """Return three points of the posterior, from the least downtime to the most.

    Rate and repair scale both raise downtime, so one score moves the two, each by its part in
    the variance of the logarithm of downtime. The errors of `among` logs partly cancel.
    """
    central = predictive(fit)
    count, _, spread = fit.log_repairs()
    rate_variance = float(special.zeta(2, fit.evidence_outages))  # the trigamma function
    scale_variance = spread**2 / count
    total_sd = math.sqrt(rate_variance + scale_variance)
    scores, weights = np.array(_NODES).T
    scores = scores / math.sqrt(among)
    quantiles = special.ndtr(scores * math.sqrt(rate_variance) / total_sd)
    rates = np.array([1 / _mttf_at(fit, quantile) for quantile in quantiles])
    rates /= (weights @ rates) * central.mttf_minutes  # so that the mean rate is the posterior's
    scales = np.exp(scores * scale_variance / total_sd)
    return tuple(
        QuadratureNode(
            replace(central, mttf_minutes=1 / rate, repair_minutes=central.repair_minutes * scale),
            float(weight),
            float(scale),
        )
        for rate, scale, weight in zip(rates, scales, weights, strict=True)
    )
