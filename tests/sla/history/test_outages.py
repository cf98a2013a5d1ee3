import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom.sla.calendar import Calendar
from elbowroom.sla.history.outages import Outages

minute = st.integers(0, 120)
incidents = st.lists(st.tuples(minute, st.integers(0, 40), st.sampled_from([0, 0.25, 0.5, 1])))


@given(incidents, st.lists(st.tuples(minute, st.integers(1, 20))), st.integers(0, 10), minute)
def test_the_count_agrees_with_a_tally_minute_by_minute(rows, windows, shortest, until):
    tally = np.zeros(200)
    for start, length, level in rows:
        tally[start : start + length] = np.maximum(tally[start : start + length], level)
    runs = np.flatnonzero(np.diff(np.r_[0, tally > 0, 0])).reshape(-1, 2)
    for start, end in runs:
        tally[start:end] *= end - start >= shortest
    for start, length in windows:
        tally[start : start + length] = 0

    exclude = [{"start": f"{start}min", "end": f"{start + length}min"} for start, length in windows]
    calendar = Calendar(period="30d", exclude=exclude, min_outage=f"{shortest}min")
    starts, lengths, levels = np.array(rows, float).reshape(-1, 3).T
    counted = Outages.merge(starts * 60, (starts + lengths) * 60, levels).counted(calendar)

    each = [total for start, end in runs if (total := tally[start:end].sum())]
    assert counted.each()[2].tolist() == pytest.approx(each)
    assert counted.clip(0, until * 60).downtime_minutes == pytest.approx(tally[:until].sum())
    assert counted.minutes_by(until * 60) == pytest.approx(tally[:until].sum())
