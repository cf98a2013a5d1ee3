from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import InputError
from elbowroom.io.cells import InputTable
from elbowroom.io.instants import option_time
from elbowroom.io.timestamps import Spelling, read_durations, read_times

MOMENT = datetime(2026, 3, 31, 21, 30, tzinfo=UTC).timestamp()
SPELLINGS = [
    *("2026-03-31T21:30:00Z", "2026-03-31 23:30:00+02:00", "2026-03-31T16:30:00.000-0500"),
    *(
        "2026-03-31 21:30",
        "2026/03/31 21:30:00 UTC",
        "20260331T213000Z",
        "202603312130",
        "31.03.2026 21:30",
    ),
    *("3/31/2026 9:30 PM", "31/03/26 21:30", "31-Mar-2026 21:30", "31/Mar/26 9:30 pm"),
    *("March 31st, 2026 at 9:30 PM", "Tue, 31 Mar 2026 14:30:00 PDT", "2026-04-01 03:00 +05:30"),
    "Tue Mar 31 2026 23:30:00 GMT+0200 (Central European Summer Time)",
    *("2026-03-31 23:30 UTC+2", "2026-03-31 21:30:00 +0000 UTC", "31/Mar/2026:23:30:00 +0200"),
    *("2026-03-31T23:30:00+02:00[Europe/Berlin]", "2026-03-31 23:30 Europe/Berlin"),
    *(
        "31.03.2026 21.30",
        "31.3.2026, 21.30.00",
        "Tue Mar 31 22:30:00 BST 2026",
        "21:30 31/03/2026",
    ),
    *(
        "3/31/26, 9:30\u202fp.m.",
        "2026-03-31 21:30:00,000",
        "2026. 3. 31. 21:30",
        "2026-03-31T21:30Z",
    ),
    *("31/03/2026 9.30pm", "Tue, 2026-03-31 21:30", "21:30 2026/03/31"),
    *("Mar 31, 2026 @ 21:30:00.000", "2026-04-01 12:30 AM +03:00", "2026-03-31 24:00 +02:30"),
]


def column(*cells, name="at"):
    return InputTable("log.csv", pl.DataFrame({"0": cells}), (name,), np.arange(len(cells)) + 2)


def times(*cells, **spelling):
    return read_times(column(*cells), ["at"], Spelling(**spelling))[0].tolist()


@pytest.mark.parametrize("typed", [*SPELLINGS, f"{MOMENT:.0f}", f"{MOMENT * 1000:.0f}"])
def test_every_spelling_is_the_same_instant(typed):
    assert times(typed) == [MOMENT]
    assert option_time("`at=`", typed, "UTC") == MOMENT


@pytest.mark.parametrize("typed", ["03/04/2026", "26-01-14 10:00", "March 2026", "10:00", "5"])
def test_an_option_that_names_no_single_day_is_refused(typed):
    with pytest.raises(InputError, match="write it like 2026-03-31"):
        option_time("`at=`", typed, "UTC")


def test_an_abbreviation_with_several_meanings_is_read_in_the_given_zone():
    with pytest.raises(InputError, match="several zones"):
        times("2026-04-01 03:00 IST")
    named = column("2026-04-01 03:00 IST", name="at (Asia/Kolkata)")
    assert read_times(named, named.names, Spelling())[0] == MOMENT
    assert times("2026-04-01 03:00 IST", zone="Asia/Kolkata") == [MOMENT]
    assert option_time("`at=`", "2026-04-01 05:30 CST", "Asia/Shanghai") == MOMENT


def test_spellings_may_be_mixed_and_cells_blank():
    first, second, blank = times("2026-03-31T21:30:00Z", "31 March 2026 21:30", "N/A")
    assert first == second == MOMENT and np.isnan(blank)


def test_day_or_month_is_refused_with_the_option_that_settles_it():
    with pytest.raises(
        InputError, match=r'row 2, column at: "03/04/2026 10:00" .*`dates="day-first"`'
    ):
        times("03/04/2026 10:00")
    assert times("03/04/2026 10:00", dates="day-first") == times("2026-04-03 10:00")
    assert times("03/04/2026 10:00", dates="month-first") == times("2026-03-04 10:00")


def test_one_telling_date_settles_the_others_in_any_column():
    cells = pl.DataFrame({"0": ["12/04/2026 23:00"], "1": ["13/04/2026 01:00"]})
    table = InputTable("log.csv", cells, ("start", "end"), np.array([2]))
    start, end = read_times(table, ["start", "end"], Spelling())
    assert end - start == 7200


def test_times_without_an_offset_are_in_the_given_zone():
    cells = ("2026-03-31 23:30:00", "2026-03-31T21:30:00Z")
    assert times(*cells, zone="Europe/Berlin") == [MOMENT, MOMENT]
    assert times(datetime(2026, 3, 31, 23, 30), zone="Europe/Berlin") == [MOMENT]
    with pytest.raises(InputError, match="change of clocks"):
        times("2026-10-25 02:30:00", zone="Europe/Berlin")


def test_a_spreadsheet_day_number_is_not_taken_for_seconds():
    with pytest.raises(InputError, match="unit="):
        times("46112.8958333333")
    assert times("46112.8958333333", unit="excel") == [MOMENT]
    assert times("0", "1.5", unit="h") == [0, 5400]


@pytest.mark.parametrize("typed", ["soon", "2026-02-30 10:00", "2026-03-01 10:00 IST", "-5"])
def test_what_is_no_time_is_named(typed):
    with pytest.raises(InputError, match=f'row 2, column at: "{typed}"'):
        times(typed)


def test_durations_take_their_unit_from_the_cell_or_the_header():
    cells = ("90", "1h 30min", "01:30:00", "PT1H30M")
    table = column(*cells, name="Duration (min)")
    assert read_durations(table, "Duration (min)", None)[0].tolist() == [5400] * 4


@given(
    moment=st.datetimes(datetime(1971, 1, 1), datetime(2060, 1, 1)),
    form=st.sampled_from(["%d/%m/%Y", "%d.%m.%Y", "%d. %m. %Y", "%d.%m.%y", "%b %d, %Y"]),
    clock=st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%H.%M.%S"]),
)
def test_what_python_writes_is_read_back(moment, form, clock):
    expected = moment.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert times(moment.strftime(f"{form} {clock}"), dates="day-first") == [expected]


@given(st.text("0123456789-/:. TZ+PM,٣", min_size=1, max_size=25))
def test_any_cell_is_read_or_refused_in_words(typed):
    try:
        assert len(times(typed)) == 1
    except InputError as error:
        assert "row 2" in str(error)
