import numpy as np
import pytest

from elbowroom.buffer.counting import MISSING, between
from elbowroom.buffer.device import Counters


def rise(earlier, later, rate_bps=1e9):
    """Return one second's sent bytes and drops, of a queue whose drop counter does this."""
    readings = [
        Counters(0, *np.array([[sent], [sent], [drops]], np.uint64), np.array([np.nan]))
        for sent, drops in ((0, earlier), (7, later))
    ]
    interval = between(*readings, 1.0, np.array([rate_bps]))
    return interval.sent_bytes[0], interval.dropped_frames[0]


def test_counters_near_the_top_lose_no_precision():
    assert rise(2**63 + 1, 2**63 + 4) == (7, 3)


@pytest.mark.parametrize("pair", [(4272, 0), (5, MISSING), (MISSING, 5), (MISSING, MISSING)])
def test_a_reset_or_a_missing_counter_makes_its_queue_unknown(pair):
    assert np.isnan(rise(*pair)).all()


def test_a_fall_is_a_wrap_only_if_it_fits_the_line_rate():
    assert rise(2**64 - 10, 5) == (7, 15)
    assert np.isnan(rise(2**64 - 10, 5, rate_bps=1e3)).all()
    assert np.isnan(rise(2**64 - 10**12, 5)).all()
