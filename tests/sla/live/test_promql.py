import pytest

from elbowroom.sla.live.promql import selectors_in


@pytest.mark.parametrize(
    ("query", "selectors"),
    [
        ('sum by (a, b) (rate(x{a="}("}[{{.window}}] offset 5m)) or vector(0)', ['x{a="}("}']),
        (
            "sum(job:x:rate5m) WITHOUT (a) * on (b) group_left (c) orders > bool 1e3",
            ["job:x:rate5m", "orders"],
        ),
        ('label_replace({__name__="x"}, "y", "$1", "z", "(.*)") # nor this', ['{__name__="x"}']),
        ("max_over_time((only unless android)[5m:30s]) / Inf", ["android", "only"]),
    ],
)
def test_only_selectors_are_taken_for_selectors(query, selectors):
    assert selectors_in(query) == selectors
