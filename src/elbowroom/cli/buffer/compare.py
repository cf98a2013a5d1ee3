"""`elbowroom buffer compare`."""

from pathlib import Path

from elbowroom.cli.output import Json, Report, Seed, print_json, print_table, progress_bar, say


def run(
    scenario: Path,
    /,
    *,
    policy: Path | None = None,
    report: Report = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Compare buffer-sharing schemes on a simulated switch.

    Parameters
    ----------
    scenario
        The switch and its traffic; `buffer init` writes one.
    policy
        A file from `buffer train`, to run as `learned` in place of the shipped policy.
    """
    from elbowroom import buffer
    from elbowroom.report.buffer import scores

    loaded, weights = buffer.load(scenario), buffer.load_policy(policy)
    with progress_bar("Simulating") as progress:
        comparison = buffer.compare(loaded, weights, seed, progress)
    if report:
        from elbowroom.report.buffer.comparison import page

        page(comparison, scenario.name).save(report)
    if json:
        print_json(comparison)
        return
    print_table(*scores.scheme_table(comparison))
    say(*scores.findings(comparison))
    if report:
        say(f"Wrote {report}.")
