"""`elbowroom sla advise`."""

from pathlib import Path

from elbowroom.cli.output import Json, print_json, print_table, say
from elbowroom.cli.sla.log_options import NO_LOG_OPTIONS, LogOptions


def run(
    scenario: Path,
    *,
    log: Path | None = None,
    at: str = "now",
    mode: str | None = None,
    period_start: str | None = None,
    reading: LogOptions = NO_LOG_OPTIONS,
    json: Json = False,
) -> None:
    """Say what to do now, from the period's outages so far.

    Parameters
    ----------
    scenario
        The scenario file.
    log
        The outages so far; by default the scenario's history.
    at
        The time asked about, in the contract's zone unless it has an offset.
    mode
        The mode that is running; by default the first.
    period_start
        When any one period starts, if the contract does not say.
    """
    from elbowroom.report.sla import advice_text
    from elbowroom.sla.live.advising import advise
    from elbowroom.sla.scenario import load

    advice = advise(
        load(scenario), log, at=at, mode=mode, period_start=period_start, **reading.keys()
    )
    if json:
        print_json(advice)
        return
    say(
        *advice_text.account(advice),
        "",
        *advice_text.action(advice),
        "",
        *advice_text.forecast(advice),
    )
    if advice.tiers:
        print_table(*advice_text.tiers(advice.tiers))
    if advice.notes:
        say(*advice.notes)
