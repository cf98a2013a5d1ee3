import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from elbowroom import sla
from elbowroom.errors import InputError
from elbowroom.sla.model import Start
from elbowroom.sla.policy import Policy
from elbowroom.sla.solver import Solver, evaluate_policy, solve
from tests.sla.builders import (
    credits,
    exponential,
    fixed,
    linear,
    lognormal,
    mode,
    scenario,
    three_nines,
)

CASES = {
    "five nines over a year, tiers a thousandfold apart": scenario(
        credits(("99.999%", "5%"), ("99%", "100%"), period="365d", fee=1e6),
        "1d",
        mode("4/h", "60d", lognormal("100min", "900min")),
        mode("8/h", "90d", lognormal("30s", "50s")),
    ),
    "95% with outages that skip many reviews": scenario(
        credits(("95%", "10%"), ("90%", "30%")),
        "1h",
        mode("4/h", "5d", lognormal("6h", "8h")),
        mode("14/h", "7d", lognormal("1h", "1h")),
        switch_cost=100,
    ),
    "a linear penalty on outages cut by the period's end": scenario(
        linear("95%", "10/min"),
        "7h",
        mode("4/h", "10d", lognormal("14h", "30h")),
        mode("14/h", "10d", exponential("2h")),
    ),
    "outages that can meet the budget exactly": scenario(
        credits(("99.9%", "10%")),
        "1d",
        mode("4/h", "9d", fixed("14.4min")),
        mode("10/h", "7d", lognormal("1min", "1min")),
    ),
    "no budget at all": scenario(
        credits(("100%", "5%"), ("99.9%", "20%")),
        "1d",
        mode("4/h", "40d", lognormal("60min", "50min")),
        mode("7/h", "170d", {"distribution": "normal", "mean": "1min", "sd": "2min"}),
    ),
    "down for half of the time": scenario(
        linear("60%", "2/min", min_outage="2h", cap=9000),
        "12h",
        mode("4/h", "10h", lognormal("7h", "5h")),
        mode("9/h", "20h", fixed("5h")),
    ),
    "lead times and terms": scenario(
        credits(("95%", "10%"), ("90%", "30%")),
        "7h",
        mode("4/h", "5d", lognormal("6h", "8h"), lead_time="3h"),
        mode("14/h", "7d", lognormal("1h", "1h"), lead_time="1d", min_term="4d"),
    ),
}


def assert_simulation_agrees(case, evaluation, periods):
    played = sla.simulate(case, evaluation.policy, periods, seed=2)
    slack = 4 * played.standard_error + 0.001 * played.mean_cost + 1e-6
    assert evaluation.expected_cost == pytest.approx(played.mean_cost, abs=slack)
    risk = played.breach_probability
    slack = 4 * math.sqrt(risk * (1 - risk) / periods) + 0.001
    assert evaluation.breach_probability == pytest.approx(risk, abs=slack)
    assert evaluation.mode_cost == pytest.approx(played.mode_cost, rel=0.01)
    assert evaluation.switch_cost == pytest.approx(played.switch_cost, rel=0.03, abs=0.1)


@pytest.mark.parametrize("name", CASES)
def test_every_policy_costs_what_simulation_finds(name):
    for evaluation in sla.plan(CASES[name]).policies.values():
        periods = 20_000 if evaluation.policy.is_random else 150_000
        assert_simulation_agrees(CASES[name], evaluation, periods)


@settings(max_examples=12)
@given(
    st.sampled_from(["5h", "1d", "11d"]),
    st.floats(0.5, 3.5),
    st.floats(0.1, 3),
    st.floats(0.3, 3),
    st.booleans(),
    st.sampled_from([0, 200]),
)
def test_the_optimum_is_reached_and_beats_fixed_modes(
    review, digits, variation, load, steps, charge
):
    budget = 10**digits
    target = 1 - budget / 43_200
    repair = lognormal(f"{budget * load / 4}min", f"{budget * load * variation / 4}min")
    case = scenario(
        credits((target, "10%")) if steps else linear(target, f"{10_000 / budget}/min"),
        review,
        mode("4/h", "7d", repair),
        mode("10/h", "9d", repair | {"scale": 0.1}),
        switch_cost=charge,
    )
    optimum = solve(case.model)
    assert optimum.solution.expected_cost == pytest.approx(optimum.evaluation.expected_cost)
    assert all(optimum.solution.expected_cost < 1.0005 * e.expected_cost for e in optimum.fixed)
    assert_simulation_agrees(case, optimum.evaluation, 100_000)


def test_fixed_outages_breach_as_a_poisson_count_does():
    case = scenario(credits(("99.9%", "10%")), "1d", mode(0, "10d", fixed("14.4min")))
    # The fourth outage breaches, if it starts before 30 days less three outages of time up.
    exact = stats.poisson.sf(3, (43_200 - 43.2) / 14_400)
    assert solve(case.model).evaluation.breach_probability == pytest.approx(exact, abs=2e-5)


def test_mean_downtime_matches_the_two_state_markov_chain():
    fails, mends, period = 1 / 2880, 1 / 4320, 14_400
    rate = fails + mends
    exact = fails / rate * (period - (1 - math.exp(-rate * period)) / rate)
    case = scenario(linear("100%", "1/min", "10d"), "1h", mode(0, "2d", exponential("3d")))
    assert solve(case.model).solution.expected_cost == pytest.approx(exact, rel=2e-4)


def test_no_table_of_a_small_problem_beats_the_optimum():
    modes = mode("1/h", "12d", fixed("30min")), mode("6/h", "90d", fixed("30min"))
    model = scenario(credits(("99.9%", "10%")), "10d", *modes).model
    solver = Solver(model, resolution=64)
    tables = (np.reshape(picks, (3, 1, 3)) for picks in itertools.product((0, 1), repeat=9))
    policies = (Policy.from_modes(model, [15, 43.2], table) for table in tables)
    best = min(solver.evaluate(policy).expected_cost for policy in policies)
    assert solver.optimise().expected_cost == pytest.approx(best, rel=1e-4)


def test_a_start_between_reviews_is_a_shorter_period_with_less_budget():
    modes = mode("4/h", "2d", lognormal("3h", "5h")), mode("9/h", "2d", lognormal("20min", "9min"))
    whole = scenario({"period": "30d", "budget": "30h", "penalty": "3/min"}, "30d", *modes)
    rest = scenario({"period": "17.3d", "budget": "19h", "penalty": "3/min"}, "30d", *modes)
    started = solve(whole.model, Start(12.7 * 1440, 660, 1)).solution
    assert started.choice_costs == pytest.approx(solve(rest.model).solution.choice_costs, rel=1e-3)


def test_a_start_is_worth_what_the_whole_periods_values_say():
    model = CASES["95% with outages that skip many reviews"].model
    whole = Solver(model).optimise(keep_values=True)
    value = np.interp(900, whole.downtime_minutes, whole.values[300, 1])
    for elapsed in (300 * 60, 300 * 60 + 1e-3):
        later = solve(model, Start(elapsed, 900, 1))
        assert later.solution.expected_cost == pytest.approx(value, rel=1e-3)


def test_a_table_that_acts_far_past_the_budget_is_evaluated_there():
    modes = mode("4/h", "3d", lognormal("20min", "9min")), mode("30/h", "3d", fixed("1min"))
    case = scenario(linear("99.9%", "10/min"), "1d", *modes)
    chances = [[1, 0], [0.5, 0.5], [0, 1]]
    policy = Policy.from_probabilities(case.model, [100, 170], chances)
    assert_simulation_agrees(case, evaluate_policy(case.model, policy), 200_000)


def test_a_problem_too_large_is_refused_with_the_mend():
    many = [mode(f"{cost}/h", "7d", exponential("5min")) for cost in range(60)]
    with pytest.raises(InputError, match=r"too large a problem.*review less often"):
        solve(scenario(credits(("99.9%", "10%"), period="365d"), "3min", *many).model)


def test_the_chances_of_tiers_add_up_to_that_of_a_breach():
    cheap = solve(three_nines().model).fixed[0]
    assert sum(tier.probability for tier in cheap.tiers) == pytest.approx(cheap.breach_probability)
    assert sum(t.probability * t.amount for t in cheap.tiers) == pytest.approx(
        cheap.penalty, abs=0.01
    )
