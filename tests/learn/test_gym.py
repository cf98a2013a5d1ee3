import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from elbowroom import InputError
from elbowroom.learn import training
from elbowroom.learn.settings import DQNSettings, PPOSettings, QSettings

SMALL = {"gamma": 0.9, "hidden": (32, 32), "minibatch": 128}


def episode(env, policy, seed=0):
    seen, info = env.reset(seed=seed)
    total, over = 0.0, False
    while not over:
        seen, reward, *ends, info = env.step(policy(seen, info.get("action_mask")))
        total, over = total + reward, any(ends)
    return total


class Echo(gymnasium.Env):
    """Earns 1 for each of two numbers that it repeats. Neither counts from zero."""

    action_space = spaces.MultiDiscrete([3, 2], start=[-1, 5])
    observation_space = spaces.Dict(a=spaces.Discrete(3, start=-1), b=spaces.Box(5, 6))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = self.np_random.integers([-1, 5], [2, 7])
        return {"a": self.shown[0], "b": np.float32(self.shown[1:])}, {}

    def step(self, action):
        assert action in self.action_space
        return {"a": 0, "b": np.float32([5])}, float(sum(action == self.shown)), True, False, {}


def test_a_table_finds_the_shortest_way_over_the_lake():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    policy = training.train(env, QSettings(steps=30_000, gamma=0.9, alpha=1, final_alpha=1))
    assert episode(gymnasium.wrappers.TimeLimit(env, 6), policy) == 1


def test_an_action_mask_is_obeyed():
    name = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    policy, env = training.train(name, QSettings(steps=100, gamma=0.9)), gymnasium.make(name)
    assert episode(env, policy) == -200  # a pick-up or drop-off that is not allowed costs 10


def test_ppo_balances_a_pole_from_its_id():
    settings = PPOSettings(steps=60_000, horizon=32, epochs=4, **SMALL | {"gamma": 0.97})
    policy = training.train("CartPole-v1", settings)
    assert np.mean([episode(gymnasium.make("CartPole-v1"), policy, s) for s in range(3)]) > 150


def test_dqn_takes_nested_observations_and_several_actions_at_once():
    policy = training.train(Echo(), DQNSettings(steps=15_000, reuse=8, **SMALL))
    assert [episode(Echo(), policy, seed) for seed in range(20)] == [2] * 20


@pytest.mark.parametrize(
    ("name", "message"),
    [("Pendulum-v1", "discrete actions"), ("CartPole-v1", "bounded"), ("Nowhere-v0", "Nowhere")],
)
def test_what_cannot_be_learned_is_named(name, message):
    with pytest.raises(InputError, match=message):
        training.train(name, QSettings())


@pytest.mark.parametrize("broken", ["reward", "observation"])
def test_an_environment_that_returns_nan_is_refused(broken):
    env = gymnasium.make("CartPole-v1")
    if broken == "reward":
        env = gymnasium.wrappers.TransformReward(env, lambda _: np.nan)
    else:
        env = gymnasium.wrappers.TransformObservation(env, lambda seen: seen * np.nan, None)
    with pytest.raises(InputError, match=f"{broken} .*NaN"):
        training.train(env, PPOSettings(steps=1))


@pytest.mark.parametrize("observation", [-1, 16, [0, 1]])
def test_a_policy_refuses_an_observation_from_outside_its_space(observation):
    policy = training.train("FrozenLake-v1", QSettings(steps=1))
    with pytest.raises(InputError, match="is no observation of Discrete"):
        policy(observation)
