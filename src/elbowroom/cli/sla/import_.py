"""`elbowroom sla import`."""

from pathlib import Path

from elbowroom import units
from elbowroom.cli.output import Json, print_json, print_table, say


def run(spec: Path, *, out: Path | None = None, json: Json = False) -> None:
    """Turn an OpenSLO, Sloth or Pyrra file into starter scenarios, one for each objective.

    Parameters
    ----------
    spec
        The file of objectives.
    out
        A folder to write the scenarios to. Without it they are printed.
    """
    from elbowroom.sla.live.importing import import_slos

    imported = import_slos(spec, out)
    if json:
        print_json(imported)
    elif out is None:
        say("---\n".join(slo.scenario for slo in imported.slos).rstrip())
    else:
        rows = [
            (slo.name, str(slo.file), units.show_availability(slo.availability))
            for slo in imported.slos
        ]
        print_table(("Objective", "Scenario", "Availability"), rows, text_columns=2)
        say(*dict.fromkeys(note for slo in imported.slos for note in slo.notes))
        say("Fill in the lines marked TODO, then run: elbowroom sla plan SCENARIO")
