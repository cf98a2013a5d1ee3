"""The update rules, on cases small enough to do on paper."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.errors import InputError
from elbowroom.learn import dqn, network, policy_gradient, tabular
from elbowroom.learn.settings import DQNSettings, QSettings
from elbowroom.learn.task import Observation
from tests.learn import losses
from tests.learn.toys import Walkers

LONE = Observation(np.zeros((1, 1, 1), np.float32), np.ones((1, 1, 1, 2), bool))


def test_replay_keeps_only_the_latest_steps():
    replay = dqn.ReplayBuffer(5)
    for first in (0, 3, 6):
        rows = np.arange(first, first + 3)
        replay.add(dqn.Transitions(*[rows] * 6))
    assert set(replay.sample(200, np.random.default_rng(0)).reward) == {4, 5, 6, 7, 8}


def test_an_n_step_return_stops_at_the_first_end_of_an_episode():
    def step(time, terminated, truncated):
        seen = [
            Observation(np.full((3, 1, 1), at), np.ones((3, 1, 1, 2))) for at in (time, time + 1)
        ]
        discount = 0.5 * ~np.array(terminated, bool)[:, None]
        taken = dqn.Transitions(
            seen[0], np.full(3, time), np.full((3, 1), 8.0), discount, seen[1], np.full((3, 1), 2.0)
        )
        return taken, np.logical_or(terminated, truncated)

    none = [0, 0, 0]
    joined = dqn.n_step([step(0, none, [0, 1, 0]), step(1, [0, 0, 1], none), step(2, none, none)])
    assert joined.reward.ravel().tolist() == [14, 8, 12]
    assert joined.weight.ravel().tolist() == [8, 2, 4]
    assert joined.discount.ravel().tolist() == [0.125, 0.5, 0]
    assert joined.reached.features.ravel().tolist() == [3, 1, 2]
    assert not joined.actions.any() and not joined.observation.features.any()


def test_without_context_an_entity_is_scored_by_its_own_features_alone():
    seen = Walkers(batch=4).reset(0)
    weights = network.initial_weights(seen, (8, 8), np.random.default_rng(0), context=False)
    scores = network.Network(weights).scores
    alone = scores(Observation(seen.features[:, :1], seen.mask[:, :1]))
    np.testing.assert_allclose(alone, scores(seen)[:, :1], atol=1e-6)


def test_without_shared_weights_each_entity_has_a_network_of_its_own():
    seen = Walkers(batch=8, most=2).reset(0)
    both = network.Network(network.separate_weights(seen, (8, 8), np.random.default_rng(0)))
    second = Observation(seen.features[:, 1:], seen.mask[:, 1:])
    np.testing.assert_allclose(both.of_entity(1).scores(second), both.scores(seen)[:, 1:])
    assert not np.allclose(both.of_entity(0).scores(second), both.scores(seen)[:, 1:])


def test_advantages_stop_at_the_end_of_an_episode():
    value, reward = np.array([1.0, 2, 3])[:, None, None], np.array([10.0, 20, 30])[:, None, None]
    rollout = policy_gradient.Trajectory(
        *[None] * 3, value, reward, np.array([[0], [1], [0]], bool), np.ones((3, 1, 1))
    )
    estimates = policy_gradient.advantages(rollout, np.full((1, 1), 8.0), gamma=0.5, gae_lambda=0.5)
    assert estimates.ravel().tolist() == [(10 + 1 - 1) + 0.25 * 18, 20 - 2, 30 + 4 - 3]


@pytest.mark.parametrize(("warmup", "rate"), [(0.0, 0.1), (3.0, 0.75)])
def test_a_table_entry_moves_towards_the_best_allowed_next_choice(warmup, rate):
    table, one = np.array([[[2.0, 0]], [[6, 100]]]), np.ones((1, 1), np.int32)
    left = one - 1, LONE.mask, np.zeros((1, 1, 1), np.int32)
    reached = one, np.array([[[[True, False]]]])
    outcome = np.ones((1, 1), np.float32), np.zeros(1, bool)
    tabular._update(table, np.zeros_like(table), left, reached, outcome, None, (0.1, warmup, 0.5))
    assert table[0, 0].tolist() == [2 + rate * (1 + 0.5 * 6 - 2), 0]


def test_exploration_is_uniform_over_the_allowed_choices():
    mask = np.tile([True, False, True, True], (30_000, 1, 1, 1))
    cells, streams = np.zeros((30_000, 1), np.int32), np.ones(1, np.uint64)
    actions = tabular.epsilon_greedy(np.array([[[0.0, 9, 1, 0]]]), cells, mask, 0.3, streams)
    assert np.bincount(actions.ravel()) / 30_000 == pytest.approx([0.1, 0, 0.8, 0.1], abs=0.01)


@given(st.integers(0, 1000))
def test_the_network_ignores_the_order_of_entities_and_the_absent(seed):
    random, seen = np.random.default_rng(seed), Walkers(batch=4).reset(seed)
    weights = network.initial_weights(seen, (8, 8), random)
    order, present = random.permutation(5), seen.mask.any(axis=(2, 3))
    junk = np.where(present[..., None], seen.features, np.float32(7))
    scores = network.Network(weights).scores(Observation(junk[:, order], seen.mask[:, order]))
    np.testing.assert_allclose(scores, losses.forward(weights, seen)[0][:, order], atol=1e-6)


def test_inference_does_not_import_numba():
    check = "import sys, elbowroom.learn.network; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_schedules_run_from_their_start_to_their_end():
    settings = QSettings(alpha=0.1, final_alpha=0.001, epsilon=0.5, final_epsilon=0.1)
    assert [settings.alpha_at(done) for done in (0, 0.5, 1)] == pytest.approx([0.1, 0.01, 0.001])
    assert [settings.epsilon_at(done) for done in (0, 0.25, 1)] == pytest.approx([0.5, 0.3, 0.1])


def test_settings_change_by_typed_text_and_keep_the_rest():
    changed = DQNSettings(gamma=0.9).changed({"Hidden": "8,4", "double": "no"})
    assert (changed.hidden, changed.double, changed.gamma) == ((8, 4), False, 0.9)
    with pytest.raises(InputError, match='did you mean "gamma"'):
        changed.changed({"gama": 1})
    with pytest.raises(InputError, match="less than or equal to 1"):
        changed.changed({"gamma": "1.5"})
