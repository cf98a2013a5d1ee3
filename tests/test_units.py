import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom import units
from elbowroom.errors import InputError


@pytest.mark.parametrize(
    ("parse", "typed", "value"),
    [
        (units.minutes, "7d", 10_080),
        (units.minutes, "1h 30min", 90),
        (units.minutes, "2 Hours", 120),
        (units.minutes, "21,6min", 21.6),
        (units.minutes, 0, 0),
        (units.seconds, "100ms", 0.1),
        (units.money, "1,250,000", 1_250_000),
        (units.money_per_minute, "6/h", 0.1),
        (units.money_per_minute, "400 per min", 400),
        (units.money_per_minute, "4320/30d", 0.1),
        (units.share, "99.95%", 0.9995),
        (units.share, "99,9 %", 0.999),
        (units.share, 0.25, 0.25),
        (units.ratio, "130%", 1.3),
        (units.size_bytes, "512kB", 512_000),
        (units.size_bytes, "2 MiB", 2_097_152),
        (units.bits_per_second, "20Mbit/s", 2e7),
        (units.bits_per_second, "100G", 1e11),
    ],
)
def test_quantities_are_read_as_people_type_them(parse, typed, value):
    assert parse(typed) == value


@pytest.mark.parametrize(
    ("parse", "typed", "message"),
    [
        (units.minutes, 7, '"7" needs a unit, such as 7d or 7h'),
        (units.minutes, "1M", "months vary"),
        (units.minutes, "-1h", "negative"),
        (units.minutes, "3 dais", 'did you mean "days"'),
        (units.money, "1,500", "ambiguous"),
        (units.money, float("nan"), "cannot read"),
        (units.money_per_minute, 4, "needs a unit of time"),
        (units.money_per_minute, "-4/h", "negative"),
        (units.share, 99.9, "write 99.9%"),
        (units.size_bytes, "12Mb", "reads as bits"),
        (units.bits_per_second, "10MB/s", "reads as bytes"),
    ],
)
def test_a_doubtful_quantity_is_refused_with_the_mend(parse, typed, message):
    with pytest.raises(InputError, match=message):
        parse(typed)


@given(st.text("0123456789.,_+-eE %/dhminskMGBbp", max_size=14))
def test_any_text_gives_a_finite_amount_or_an_input_error(typed):
    for parse in (units.minutes, units.money_per_minute, units.ratio, units.size_bytes):
        with contextlib.suppress(InputError):
            assert 0 <= parse(typed) < float("inf")


@given(st.floats(1e-3, 1e6))
def test_a_shown_duration_reads_back(minutes):
    assert units.minutes(units.show_minutes(minutes)) == pytest.approx(minutes, rel=5e-3)


def test_a_small_chance_is_never_shown_as_none():
    shown = [units.show_share(chance) for chance in (0, 1e-6, 0.5, 1 - 1e-6, 1)]
    assert shown == ["0.00%", "<0.01%", "50.00%", ">99.99%", "100.00%"]
