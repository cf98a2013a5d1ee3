"""One operator's period in SimPy, in the thesis's shape: a work process and a step process.

It shares no code with the package's simulator or solver, and serves as their oracle and as the
baseline of their speed. Times are minutes.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import simpy

Choose = Callable[[float, int, float], int]
"""From the time, the mode in force and the downtime so far, to the next mode."""


@dataclass
class Mode:
    cost_per_minute: float
    mttf: float
    draw_repair: Callable[[random.Random], float]
    lead: float = 0.0
    term: float = 0.0


@dataclass
class Service:
    period: float
    review: float
    budget: float
    penalty: Callable[[float], float]
    modes: Sequence[Mode]
    switch_cost: float = 0.0


class Period(NamedTuple):
    cost: float
    downtime: float
    breached: bool


def _repair_draw(spec: Any, shortest: float) -> Callable[[random.Random], float]:
    def plain(rng: random.Random) -> float:
        if spec.distribution == "lognormal":
            variance = math.log(1 + (spec.sd / spec.mean) ** 2)
            return rng.lognormvariate(math.log(spec.mean) - variance / 2, math.sqrt(variance))
        if spec.distribution == "normal":
            return max(rng.gauss(spec.mean, spec.sd), 0.0)
        if spec.distribution == "exponential":
            return rng.expovariate(1 / spec.mean)
        if spec.distribution == "weibull":
            return rng.weibullvariate(spec.mean / math.gamma(1 + 1 / spec.shape), spec.shape)
        if spec.distribution == "empirical":
            return rng.choices(spec.values, spec.weights)[0]
        return spec.value or spec.mean

    def draw(rng: random.Random) -> float:
        minutes = min(plain(rng) * spec.scale, math.inf if spec.cap is None else spec.cap)
        return minutes if minutes >= shortest else 0.0

    return draw


def service_of(scenario: Any) -> Service:
    """Read a loaded scenario whose one operator has no `history`."""
    contract, [operator] = scenario.contract, scenario.operators
    period = contract.period_minutes
    budget = period * (1 - contract.availability) if contract.budget is None else contract.budget

    def penalty(downtime: float) -> float:
        if contract.credits:
            reached = 1 - downtime / period + 1e-12
            shares = [tier.credit for tier in contract.credits if tier.below > reached]
            return contract.fee * max(shares, default=0.0)
        charge = contract.penalty * max(downtime - budget, 0.0)
        return charge if contract.cap is None else min(charge, contract.cap)

    modes = [
        Mode(
            mode.cost,
            mode.mttf,
            _repair_draw(mode.repair, contract.min_outage),
            mode.lead_time,
            mode.min_term,
        )
        for mode in operator.modes
    ]
    return Service(period, scenario.review, budget, penalty, modes, operator.switch_cost)


class _Operator:
    def __init__(self, service: Service, choose: Choose, rng: random.Random) -> None:
        self.service, self.choose, self.rng = service, choose, rng
        self.env = simpy.Environment()
        self.mode, self.up, self.downtime, self.cost = 0, True, 0.0, 0.0
        self.worker = self.env.process(self.work())
        self.env.process(self.step())

    def work(self) -> Any:
        while True:
            try:
                yield self.env.timeout(self.rng.expovariate(1 / self.service.modes[self.mode].mttf))
            except simpy.Interrupt:  # the mode has changed, and the wait has no memory
                continue
            repair = self.service.modes[self.mode].draw_repair(self.rng)
            self.up = False
            self.downtime += min(repair, self.service.period - self.env.now)
            yield self.env.timeout(repair)
            self.up = True

    def step(self) -> Any:
        service, ordered, free_at = self.service, None, 0.0
        while (now := self.env.now) < service.period - 1e-7:
            if self.up and now >= free_at - 1e-7 and ordered is None:
                wanted = self.choose(now, self.mode, self.downtime)
                if wanted != self.mode:
                    self.cost += service.switch_cost
                    ordered, free_at = wanted, now + service.modes[wanted].lead
            if self.up and now >= free_at - 1e-7 and ordered is not None:
                self.mode, ordered, free_at = ordered, None, now + service.modes[ordered].term
                self.worker.interrupt()
            length = min(service.review, service.period - now)
            self.cost += service.modes[self.mode].cost_per_minute * length
            yield self.env.timeout(length)


def run_period(service: Service, choose: Choose, rng: random.Random) -> Period:
    """Play one period."""
    operator = _Operator(service, choose, rng)
    operator.env.run(until=service.period)
    downtime = operator.downtime
    cost = operator.cost + service.penalty(downtime)
    return Period(cost, downtime, downtime > service.budget + 1e-7)
