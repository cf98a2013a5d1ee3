"""What the commands print about a chain."""

from typing import TYPE_CHECKING

from elbowroom.cli import output
from elbowroom.report.sla import chain_tables, plan_tables
from elbowroom.report.sla.chain_tables import money
from elbowroom.units import show_minutes

if TYPE_CHECKING:
    from elbowroom.sla.chain.planning import ChainPlan
    from elbowroom.sla.chain.simulation import ChainSimulation
    from elbowroom.sla.chain.suppliers import Exposure

_MOST_RULES = 30


def print_exposure(view: "Exposure | None") -> None:
    """Print the buyer's view, if there is one."""
    if view:
        output.say("", chain_tables.exposure(view))
        output.print_table(*chain_tables.suppliers(view))
        output.say(chain_tables.TERMS_EXPLAINED)
        output.print_table(*chain_tables.better_terms(view))


def print_accounts(played: "ChainSimulation") -> None:
    """Print what the customer is owed, and each operator's part of a mean period."""
    owed, excess = money(played.owed_to_customer), money(played.excess_penalty)
    output.say(f"Of the penalty, {owed} is owed to the customer and {excess} is excess.")
    if played.trades:
        output.say(f"A period has {played.trades:.2f} trades and {money(played.fees)} in fees.")
    header = ["Operator", "Downtime", "Modes", "Own penalty", "Paid for budget", "Fees"]
    rows = [
        [
            *(each.name, show_minutes(each.downtime_minutes)),
            *map(money, (each.running_cost, each.penalty, each.paid_for_budget, each.fees)),
        ]
        for each in played.operators
    ]
    output.print_table(header, rows)


def print_plan(plan: "ChainPlan") -> None:
    """Print the policies compared, and the start of the runbook."""
    output.say(f"{plan.model.source}: {plan_tables.terms(plan.model)}", *plan.notes)
    output.print_table(*chain_tables.arrangements(plan.policies))
    output.say(chain_tables.verdict(plan))
    header, rows, words = chain_tables.runbook(plan)
    if rows:
        output.print_table(header, rows[:_MOST_RULES], words)
        for caveat in chain_tables.switching_caveat(plan.optimal.policy):
            output.say(caveat)
    if len(rows) > _MOST_RULES:
        output.say("The other operators' modes are in --report and --json.")
    print_exposure(plan.exposure)
