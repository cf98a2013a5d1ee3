import pytest

from elbowroom.sla.live.lag import lag_seconds


@pytest.mark.parametrize(
    ("query", "minutes"),
    [
        ('sum(rate(x{a="[1d])"}[{{.window}}])) # offset 1d', 0),
        ("sum by (a) (rate(x[5m] offset 1h30m)) or vector(0)", 95),
        ("rate(x[{{.window}}]) * on (a) group_left max_over_time(info[1d])", 0),
        ("avg_over_time((x == bool 0)[1d:1m] offset 5m)", 1445),
        ("sum_over_time(sum(rate(x[5m]))[{{.window}}:2m])", 7),
        ("x + max_over_time((y)[1d:])", 0),
        ("increase(backups[1d]) > bool 0", 0),
        ("slo:sli_error:ratio_rate1h", 60),
        ('x{a="job:x:rate1h"}', 0),
        ("vector(1)", 0),
    ],
)
def test_the_lag_is_that_of_the_most_recent_selector(query, minutes):
    assert lag_seconds(query) == minutes * 60
