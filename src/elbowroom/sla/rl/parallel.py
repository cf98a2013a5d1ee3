"""A chain as a PettingZoo environment."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

from elbowroom.errors import InputError
from elbowroom.io import files
from elbowroom.learn.task import Floats as Features
from elbowroom.runtime import extras
from elbowroom.sla.rl.chain_environment import PAIR, ChainBase
from elbowroom.sla.scenario import Scenario

extras.require("pettingzoo", "multiagent", "The parallel environment")

from pettingzoo import ParallelEnv  # noqa: E402


class ChainParallelEnv(ChainBase, ParallelEnv):
    """A chain in which each operator, by name, is an agent that looks after itself.

    ## Actions
    As one operator's in `ChainEnv`, and a fourth number: how much it will sell (nothing, all that
    it has unused, or 1, 2 or 4 lots). A trade needs a willing buyer and seller.

    ## Observations
    As in `ChainEnv`, then the posted price of a lot over `cost_scale`, and the agent's own place,
    one-hot. Budget changes hands at the fair price for the amount traded.

    ## Rewards
    Minus the operator's own modes, purchases, fees and penalty, plus its sales, over `cost_scale`.
    Each agent's `info` has the `cost` of its step.

    ## End
    All are `terminated` after the close.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "elbowroom_chain_v0", "render_modes": ["ansi"]}

    def __init__(
        self, scenario: Scenario | files.StrPath = PAIR, render_mode: str | None = None
    ) -> None:
        super().__init__(scenario, render_mode, priced=True)
        self._random = np.random.default_rng()
        self.possible_agents = names = [each.name for each in self.scenario.operators]
        self.agents: list[str] = []
        self._places = np.eye(len(names), dtype=np.float32)
        high = np.concatenate(
            [self.state_space.high, [np.inf], np.ones(len(names))], dtype=np.float32
        )
        self.observation_spaces = {name: Box(np.zeros_like(high), high) for name in names}
        self.action_spaces = dict(zip(names, map(MultiDiscrete, self._choices), strict=True))

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> MultiDiscrete:
        return self.action_spaces[agent]

    def _observe(self) -> dict[str, Features]:
        now, lot = self._stepper.now, self._market.unit_minutes
        elapsed = self.model.times[now.review[0]]
        price = self._market.values.price(elapsed, now.downtime_minutes[0], lot) * lot
        common = np.append(self.state(), np.float32(price / self.cost_scale))
        places = zip(self.possible_agents, self._places, strict=True)
        return {name: np.concatenate([common, place]) for name, place in places}

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Features], dict[str, dict[str, Any]]]:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        self._start(self._random)
        self.agents = list(self.possible_agents)
        return self._observe(), {name: {} for name in self.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        names = self.agents
        if missing := [name for name in names if np.shape(actions.get(name, ())) != (4,)]:
            raise InputError(f'action: give four whole numbers for "{missing[0]}"')
        bills, _ = self._advance([actions[name] for name in names], self._choices.ravel(), 4)
        costs = dict(zip(names, bills[0].tolist(), strict=True))
        self.agents = names if self._running else []
        return (
            self._observe(),
            {name: -cost / self.cost_scale for name, cost in costs.items()},
            dict.fromkeys(names, not self._running),
            dict.fromkeys(names, False),
            {name: {"cost": cost} for name, cost in costs.items()},
        )
