import numpy as np
import pytest
from scipy import signal, stats

from elbowroom.sla.model import ModeModel
from elbowroom.sla.repair import Repair
from elbowroom.sla.solver.lattice import Level
from elbowroom.sla.solver.renewal import OnLevel, series_product, series_reciprocal

SHAPES = [(1, 1), (7, 1), (3000, 1), (5, 33), (64, 9), (65, 9), (200, 4)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_product_of_series_is_their_convolution(shape):
    left, right = np.random.default_rng(0).random((2, *shape))
    whole = signal.convolve(left, right, method="direct")
    assert series_product(left, right) == pytest.approx(whole[: shape[0], : shape[1]])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fading", [1.0, 0.99, 0.3])
def test_a_series_times_its_reciprocal_is_one(shape, fading):
    one = np.zeros(shape)
    one[0, 0] = 1
    series = np.outer(0.9 * fading ** np.arange(shape[0]), np.full(shape[1], 1 / shape[1]))
    series[0] = one[0]
    found = signal.convolve(series, series_reciprocal(series), method="direct")
    assert found[: shape[0], : shape[1]] == pytest.approx(one, abs=1e-11)


@pytest.mark.parametrize("mttf", [5000.0, 100.0, 9.0])
def test_outages_of_one_step_are_poisson_on_the_clock_of_time_up(mttf):
    mode, counts = ModeModel("", 0.0, mttf, Repair.empirical([1.0])), np.arange(1500)
    [found] = OnLevel(mode, Level(1.0, 0, len(counts))).up(np.array([10_000.0]))
    assert found == pytest.approx(stats.poisson.pmf(counts, (10_000 - counts) / mttf), abs=1e-11)
