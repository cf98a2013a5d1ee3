import pytest

from elbowroom.sla.contract import Contract
from tests.sla.builders import credits, linear


@pytest.mark.parametrize(("availability", "budget"), [("99.9%", 43.2), ("99.95%", 21.6)])
def test_exactly_the_budget_earns_no_credit_and_a_second_more_does(availability, budget):
    penalty = Contract(**credits((availability, "10%"))).schedule()
    assert penalty.budget_minutes == budget
    assert [penalty.owed(budget / 3 * 3 + extra) for extra in (0, 1e-12, 1 / 60)] == [0, 0, 10_000]
    assert not penalty.breached(budget)


def test_the_largest_credit_that_applies_is_owed_in_any_order():
    tiers = [("99%", "5%"), ("99.9%", "10%"), ("95%", "50%"), ("95%", "40%")]
    penalty = Contract(**credits(*tiers)).schedule()
    assert [penalty.owed(minutes) for minutes in (40, 50, 500, 5000)] == [0, 10_000, 10_000, 50_000]


def test_a_linear_penalty_stops_at_its_cap():
    penalty = Contract(**linear("99.9%", "100/min", cap=1000)).schedule()
    assert [penalty.owed(minutes) for minutes in (10, 48.2, 500)] == pytest.approx([0, 500, 1000])
