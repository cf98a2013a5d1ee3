"""Chains of any size with drawn figures, for tests and benchmarks."""

from typing import Any

import numpy as np

_NAMES = ("basic", "better", "best")


def drawn_chain(
    operators: int, modes: int = 3, seed: int = 0, credits: bool = False, switch_cost: float = 0
) -> dict[str, Any]:
    """Return a scenario, reviewed hourly, whose budget is 70% of its cheapest modes' downtime."""
    random, listed, minutes = np.random.default_rng(seed), [], 0.0
    for index in range(operators):
        days, repair, cost = random.uniform((3, 3, 2), (15, 14, 4))
        minutes += 0.7 * 30 / days * repair
        levels = [
            {
                "name": name,
                "cost": f"{cost + level * (2 + level) * random.uniform(0.75, 1.5):.2f}/h",
                "mttf": f"{days * (1 + level * random.uniform(0, 0.6)):.2f}d",
                "repair": {
                    "distribution": "lognormal",
                    "mean": f"{repair / 3**level:.2f}min",
                    "sd": f"{repair / 3**level * random.uniform(0.4, 1.2):.2f}min",
                },
            }
            for level, name in enumerate(_NAMES[:modes])
        ]
        charge = round(switch_cost * random.uniform(0.2, 2))
        listed.append({"name": f"op{index}", "switch_cost": charge, "modes": levels})
    targets = [round(1 - times * float(minutes) / 43_200, 6) for times in (1, 3)]
    tiers = [{"below": t, "credit": c} for t, c in zip(targets, (0.1, 0.25), strict=True)]
    terms = {"fee": 40_000 * operators, "credits": tiers} if credits else {"penalty": "400/min"}
    contract = {"period": "30d", "availability": targets[0]} | terms
    return {"contract": contract, "review": "1h", "operators": listed}
