"""`elbowroom sla negotiate`."""

from pathlib import Path

from elbowroom.cli import output


def run(
    scenario: Path,
    /,
    *,
    rule: str = "shapley",
    report: output.Report = None,
    seed: output.Seed = 0,
    json: output.Json = False,
) -> None:
    """Split, trade and price one budget across a chain, and share the gain from pooling it.

    Parameters
    ----------
    scenario
        A scenario file with several operators.
    rule
        How to share the gain: shapley, by what each adds to it, or nash, equally.
    """
    from elbowroom import sla
    from elbowroom.cli.sla.chain_text import print_exposure
    from elbowroom.report.sla import chain_tables, plan_tables

    loaded = sla.load(scenario)
    with output.progress_bar("Negotiating") as progress:
        result = sla.negotiate(loaded, rule=rule, seed=seed, progress=progress)
    if report:
        from elbowroom.report.sla.chain import term_sheet

        term_sheet(result).save(report)
    if json:
        output.print_json(result)
        return
    output.say(f"{scenario}: {plan_tables.terms(result.model)}", *result.notes)
    if len(result.operators) > 1:
        output.print_table(*chain_tables.arrangements(result.arrangements))
        output.say(chain_tables.gain(result))
        output.print_table(*chain_tables.settlement(result))
        output.say(*chain_tables.stability(result))
    output.say("", "The price of a minute:")
    output.print_table(*chain_tables.prices(result))
    print_exposure(result.exposure)
    if report:
        output.say(f"Wrote {report}")
