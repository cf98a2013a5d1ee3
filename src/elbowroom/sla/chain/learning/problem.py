"""A chain prepared for `sla train`: one controller learns every operator's modes and trades."""

from functools import cached_property
from typing import Any

import numpy as np

from elbowroom.errors import InputError
from elbowroom.learn.network import Network
from elbowroom.learn.settings import DQNSettings, PPOSettings, ReinforceSettings, Settings
from elbowroom.learn.task import Actions, Agent, Observation, Step
from elbowroom.sla.chain import prices
from elbowroom.sla.chain.arrangements import FEW, Arranger
from elbowroom.sla.chain.learning import view
from elbowroom.sla.chain.learning.exchange import Exchange, Pace
from elbowroom.sla.chain.learning.learned import Trader
from elbowroom.sla.chain.market import market_of
from elbowroom.sla.chain.playing import Deal
from elbowroom.sla.chain.policy import ChainPolicy
from elbowroom.sla.chain.simulation import affordable_periods, simulate_player
from elbowroom.sla.chain.splitting import opening_shares
from elbowroom.sla.learning.problem import Grade
from elbowroom.sla.learning.single import DECISIONS, SCATTERED
from elbowroom.sla.model import Model
from elbowroom.sla.penalty import Floats
from elbowroom.sla.scenario import Scenario

_BATCH = 1024
_GRADED_PERIODS = 32_768


class TradingTask:
    """An entity for each operator, with heads for mode, amount to buy and seller; one reward.

    The pool's penalty is billed as it is incurred, and at the close whatever the operators owe
    beyond it, so a period's steps add up to its cost.
    """

    def __init__(self, exchange: Exchange, cost_scale: float) -> None:
        self.exchange, self.cost_scale = exchange, cost_scale

    def _incurred(self) -> Floats:
        return self.exchange.model.penalty.owed(self.exchange.used_minutes)

    def reset(self, seed: int) -> Observation:
        self.exchange.reset(seed)
        self._billed = self._incurred()
        return view.observe(self.exchange)

    def step(self, actions: Actions) -> Step:
        costs, settled = self.exchange.step(view.orders_of(actions))
        billed, self._billed = self._billed, self._incurred()
        cost = costs.sum(axis=1) + self._billed * ~settled - billed
        reward, seen = (cost / -self.cost_scale).astype(np.float32), view.observe(self.exchange)
        return Step(seen, reward[:, None], settled, np.zeros_like(settled), seen)


def _cost_scale(model: Model, rates: list[list[float]]) -> float:
    """Return about what a period costs beyond the cheapest modes' running cost, with no solver."""
    periods, ends = min(affordable_periods(model), 4096), (np.argmin, np.argmax)
    deals = (Deal(ChainPolicy.always(model, [pick(each) for each in rates])) for pick in ends)
    least, most = (model.period_minutes * sum(map(pick, rates)) for pick in (min, max))
    fixed = min(deal.play(periods, 0).costs.mean() for deal in deals)
    return float(max(fixed - least, 0.1 * (most - least))) or 1.0


class ChainProblem:
    """The yardstick is the pooled optimum, which no way of trading can beat."""

    def __init__(self, scenario: Scenario) -> None:
        if len(scenario.operators) > FEW:
            raise InputError(
                f"{scenario.source}: operators: training takes at most {FEW} operators; "
                "use `sla plan`, which takes any number"
            )
        self.scenario, self.model = scenario, scenario.model
        self._arranger = Arranger(scenario, self.model)
        self._market = market_of(
            prices.unpriced(self.model), opening_shares(scenario), scenario.trading
        )
        self._hold = max(round(self.model.reviews / DECISIONS), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return ChainProblem, (self.scenario,)  # a worker has no use for the solver's arrays

    def defaults(self, algorithm: str) -> Settings:
        if algorithm == "q":
            raise InputError("algo: a chain has too many states for a table; use dqn or ppo")
        return {
            "dqn": DQNSettings(
                steps=4_000_000, minibatch=1024, hidden=(32, 32), replay=200_000, final_epsilon=0.1
            ),
            "reinforce": ReinforceSettings(steps=8_000_000, minibatch=4096, hidden=(32, 32)),
            "ppo": PPOSettings(steps=4_000_000, minibatch=2048, hidden=(32, 32), gae_lambda=0.5),
        }[algorithm]

    def task(self, settings: Settings) -> TradingTask:
        exchange = Exchange(self.model, self._market, _BATCH, Pace(self._hold, True, SCATTERED))
        rates = [[mode.cost_per_minute for mode in each.modes] for each in self.model.operators]
        exchange.system.modes["cost"] -= [[min(each)] for each in rates]  # changes no choice
        return TradingTask(exchange, _cost_scale(self.model, rates))

    def grade(self, agent: Agent, settings: Settings) -> Grade:
        """Cost an agent by how much more than the pool it pays in the same simulated periods."""
        assert isinstance(agent, Network)
        trader, pooled = Trader(self.model, self._market, agent, self._hold), self._arranger.pooled
        played = simulate_player(trader, min(pooled.simulated.periods, _GRADED_PERIODS))
        cost, error = pooled.estimate(played.costs)
        return Grade(cost, played.breach_probability, trader, error)

    def optimum(self) -> Grade:
        pooled = self._arranger.pooled
        return Grade(
            pooled.expected_cost, pooled.breach_probability, pooled.policy, pooled.standard_error
        )

    @cached_property
    def _baselines(self) -> dict[str, float]:
        found = self._arranger.splits | {
            "trading": self._arranger.trading_beside(self._arranger.pooled)
        }
        return {name: each.expected_cost for name, each in found.items()}

    def baselines(self) -> dict[str, float]:
        return self._baselines
