"""`sla advise`: from logs to the situation that they describe, and on to advice."""

import math
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from elbowroom import documents, files
from elbowroom.errors import InputError
from elbowroom.sla.history import uncertainty
from elbowroom.sla.history.fitting import fit_so_far
from elbowroom.sla.history.log import Log, read_log
from elbowroom.sla.history.outages import Outages
from elbowroom.sla.history.spec import History
from elbowroom.sla.instants import counts_from_zero, local_time, option_time, show_time
from elbowroom.sla.live.account import anchored
from elbowroom.sla.live.deciding import Advice, Situation, decide, mode_index
from elbowroom.sla.resolving import leans_on_log
from elbowroom.sla.scenario import Operator, Scenario


def _is_history(file: files.StrPath, history: History) -> bool:
    return Path(file).resolve() == history.file.resolve()


def _live_log(operator: Operator, file: files.StrPath | None, keys: Mapping[str, Any]) -> Log:
    """Read the period's log by the options given, and otherwise as the operator's history."""
    history = operator.history
    if (file := file or (history and history.file)) is None:
        raise InputError(f"{operator.name} has no `history`; give its outages so far with --log")
    given = documents.validate(History, {"file": Path(file).name, **keys}, file)
    own = {name: getattr(given, name) for name in given.model_fields_set}
    if history is None:
        return read_log(given)
    if given.end or given.duration:
        own = {"end": None, "duration": None} | own
    optional = () if _is_history(file, history) else History.model_fields.keys() - own.keys()
    return read_log(history.model_copy(update=own), optional)


def _situation(
    scenario: Scenario, operator: Operator, live: Log, at: float, mode: int
) -> Situation:
    contract, history, notes = scenario.contract, operator.history, list(live.notes)
    if live.span and counts_from_zero(live.span[1]) != counts_from_zero(at):
        mend = "an offset such as 400d" if counts_from_zero(live.span[1]) else "a date"
        raise InputError(
            f"{live.history.file}: its times are of another kind than --at; give {mend}"
        )
    outages, began, fit = live.known_at(at), live.down_since(at), None
    if history and leans_on_log(operator):
        same = _is_history(live.history.file, history)
        first = min(contract.bounds(at)[0], live.span[0] if live.span else math.inf)
        # An outage in progress has no length yet, so the fit stops where it began.
        until, past = at if began is None else began, live if same else read_log(history)
        fit = fit_so_far(past, contract, until, live.closed(), Outages.merge([first], [at]))
        notes += uncertainty.warnings(fit)
        last = live.span[1] if live.span and not np.isinf(live.ends).any() else at
        if last < at and uncertainty.unlikely_silence(fit, (at - last) / 60):
            notes.append(
                f"The log has no row after {show_time(local_time(last))}, which is unlikely at "
                "its rate. If it is out of date, so is this advice."
            )
    return Situation(at, outages, began, mode, fit, notes=tuple(notes))


def advise(
    scenario: Scenario,
    log: files.StrPath | None = None,
    *,
    at: datetime | str = "now",
    mode: str | None = None,
    period_start: datetime | str | None = None,
    **keys: Any,
) -> Advice:
    """Say what to do at an instant, by default now, given the outages so far.

    `log` defaults to the operator's `history`, and `keys` are those of `history` that describe a
    file. `mode` is the one running, by default the first. Rows after `at` are not looked at.
    """
    scenario = anchored(scenario, period_start)
    now = option_time("--at", at, scenario.contract.timezone)
    operator = scenario.operators[0]
    live = _live_log(operator, log, keys)
    return decide(scenario, _situation(scenario, operator, live, now, mode_index(operator, mode)))
