"""`elbowroom sla validate`."""

from pathlib import Path

from elbowroom.cli import output


def run(scenario: Path, /, *, json: output.Json = False) -> None:
    """Check a scenario file, read its logs and show how it was understood.

    Parameters
    ----------
    scenario
        The scenario file.
    """
    from elbowroom import sla
    from elbowroom.report.sla import plan_tables

    loaded = sla.load(scenario)
    checked = sla.validate(loaded)
    if json:
        output.print_json(checked)
        return
    output.say(f"{scenario} is valid. {plan_tables.terms(loaded.model)}")
    output.print_table(*plan_tables.modes(loaded.model))
