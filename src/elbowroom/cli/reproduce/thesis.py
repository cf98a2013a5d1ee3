"""`elbowroom reproduce thesis`."""

from elbowroom.cli import output


def run(*, report: output.Report = None, seed: output.Seed = 0, json: output.Json = False) -> None:
    """The SLA thesis: its Q-learning sweeps and curve."""
    from elbowroom import sla
    from elbowroom.report.sla import learning_tables

    with output.progress_bar("Reproducing") as progress:
        result = sla.reproduce_thesis(seed, progress)
    if report:
        from elbowroom.report.sla.thesis import page

        page(result).save(report)
    if json:
        output.print_json(result)
        return
    output.print_table(*learning_tables.claims(result))
    output.print_table(*learning_tables.sweeps(result))
    output.say(*result.differences, *([f"Wrote {report}"] if report else ()))
