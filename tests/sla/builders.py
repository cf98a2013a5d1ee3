"""Short ways to write scenarios in tests."""

from elbowroom.sla.scenario import Scenario


def lognormal(mean, sd):
    return {"distribution": "lognormal", "mean": mean, "sd": sd}


def fixed(length):
    return {"distribution": "fixed", "value": length}


def exponential(mean):
    return {"distribution": "exponential", "mean": mean}


def credits(*tiers, period="30d", fee=100_000):
    """A contract whose target is its first tier's."""
    steps = [{"below": below, "credit": credit} for below, credit in tiers]
    return {"period": period, "availability": tiers[0][0], "fee": fee, "credits": steps}


def linear(availability, penalty, period="30d", **terms):
    return {"period": period, "availability": availability, "penalty": penalty, **terms}


def mode(cost, mttf, repair, **terms):
    return {"cost": cost, "mttf": mttf, "repair": repair, **terms}


def scenario(contract, review, *modes, switch_cost=0):
    """One operator, whose modes are named m0, m1 and so on."""
    named = [{"name": f"m{index}", **each} for index, each in enumerate(modes)]
    operator = {"name": "edge", "switch_cost": switch_cost, "modes": named}
    return Scenario.model_validate(
        {"contract": contract, "review": review, "operators": [operator]}
    )


def three_nines(review="1d", switch_cost=0, **terms):
    return scenario(
        credits(("99.9%", "10%"), ("99.5%", "25%")),
        review,
        mode("4/h", "7d", lognormal("11min", "8min")),
        mode("10/h", "7d", lognormal("1min", "1min"), **terms),
        switch_cost=switch_cost,
    )
