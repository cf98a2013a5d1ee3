"""`sla check`: whether each SLO has the error budget for a deploy."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from elbowroom import units
from elbowroom.errors import InputError
from elbowroom.io import files
from elbowroom.results import Progress, no_progress
from elbowroom.sla.live.fleet import Slos, find
from elbowroom.sla.live.reading import Reading, Unwatched
from elbowroom.sla.live.slo import Overrides
from elbowroom.sla.live.watcher import connect, moment_of, scratch_state, step_seconds
from elbowroom.units import show_minutes

DEFAULT_COVERAGE = 0.99


@dataclass(frozen=True)
class Verdict:
    """Whether one SLO passes, and why. A figure that is not known is None."""

    service: str
    passes: bool
    reason: str
    budget_remaining_ratio: float | None
    burn_rate: float | None
    breach_probability: float | None
    warnings: tuple[str, ...] = ()
    """What puts the figures in doubt."""


@dataclass(frozen=True)
class Check:
    """The verdicts, and whether all of them pass."""

    passes: bool
    slos: tuple[Verdict, ...]


def _share(parameter: str, given: float | str | None) -> float | None:
    try:
        return None if given is None else units.share(given)
    except InputError as error:
        raise InputError(f"`{parameter}=`: {error}") from None


def _per_cent(share: float) -> str:
    return f"{share * 100:,.0f}%" if abs(share) >= 10 else f"{share * 100:.4g}%"


def _data_fault(now: Reading, min_coverage: float | None, step: int, trusted: bool) -> str | None:
    if now.unproven and not trusted:
        return f"{now.unproven} If the query is right, name this SLO in `trust=`."
    if now.silent_minutes and not trusted:
        return (
            f"The traffic has stopped: the last event is {show_minutes(now.silent_minutes)} old. "
            "If that is expected, name this SLO in `trust=`."
        )
    if now.stale and not now.silent_minutes:
        if now.sample_age_minutes == float("inf"):
            return "The data is missing: its query gives no samples."
        return f"The data is stale: its last sample is {show_minutes(now.sample_age_minutes)} old."
    # A counter needs two samples, so even a perfect series may lack a period's first steps.
    slack_minutes = 2 * step / 60
    required = DEFAULT_COVERAGE if min_coverage is None else min_coverage
    if now.coverage < required and now.unknown_minutes > slack_minutes:
        return (
            f"Data is missing: samples cover {_per_cent(now.coverage)} of the period so far, and "
            f"{_per_cent(required)} is required. To judge by those alone, lower `min_coverage=`."
        )
    unseen = now.unknown_minutes if trusted else now.unseen_minutes
    could_hide_breach = unseen > max(now.remaining_minutes, slack_minutes)
    if min_coverage is None and could_hide_breach and not now.breached:
        return (
            f"Data is missing for {show_minutes(unseen)}, which is more than the error "
            "budget that is left. If the service was up then, accept the gap with `min_coverage=`."
        )
    return None


def _faults(now: Reading, max_breach: float | None, min_remaining: float) -> Iterator[str]:
    left, cap = now.budget_remaining_ratio, now.max_breach if max_breach is None else max_breach
    if now.breached:
        yield f"The error budget is overspent by {_per_cent(-left)}."
    elif left < min_remaining - 1e-9:
        yield (
            f"{_per_cent(left)} of the error budget is left, and "
            f"{_per_cent(min_remaining)} is required."
        )
    if cap is not None and not now.breached and not now.breach_probability <= cap:
        yield (
            f"The chance of a breach is {_per_cent(now.breach_probability)}, which is above the "
            f"limit of {_per_cent(cap)}."
        )
    if max_breach is None and now.alert == "page":
        yield (
            "The budget is burning fast enough to page: the last hour's burn rate is "
            f"{float(f'{now.burn_rate:.3g}'):,g}."
        )


def check(
    scenario: Slos,
    prometheus: str,
    *,
    at: datetime | str = "now",
    max_breach: float | str | None = None,
    min_remaining: float | str = 0.0,
    min_coverage: float | str | None = None,
    trust: str | Iterable[str] = (),
    step: str = "60s",
    state: files.StrPath | None = None,
    mode: str | None = None,
    mode_query: str | None = None,
    period_start: datetime | str | None = None,
    tenant: str | None = None,
    ca_file: files.StrPath | None = None,
    progress: Progress = no_progress,
) -> Check:
    """Judge the SLOs of some scenarios, files or folders. Missing or stale data never passes.

    An SLO fails if it has less than `min_remaining` of its budget left, or if its chance of a
    breach is above `max_breach`. Without `max_breach` the limit is the contract's own, and a burn
    that would page fails too. Without `min_coverage`, samples must cover 99% of the period so far,
    and the gaps must be shorter than the budget that is left. `trust` names SLOs, with `*` for any
    text, whose lack of errors or of traffic is real. Samples are kept only if `state` is given.
    """
    cap, least = _share("max_breach", max_breach), _share("min_remaining", min_remaining) or 0.0
    coverage, seconds = _share("min_coverage", min_coverage), step_seconds(step)
    found, names = find(scenario), [trust] if isinstance(trust, str) else [*trust]

    def judge(now: Reading | Unwatched) -> Verdict:
        if isinstance(now, Unwatched) or now.error:
            reason = f"It could not be measured: {now.error}"
            return Verdict(now.service, False, reason, None, None, None)
        trusted = any(now.service == each or fnmatchcase(now.service, each) for each in names)
        fault = _data_fault(now, coverage, seconds, trusted)
        faults = [fault] if fault else [*_faults(now, cap, least)]
        reason = " ".join(faults) or (
            f"{_per_cent(now.budget_remaining_ratio)} of the error budget is left, and the chance "
            f"of a breach is {units.show_share(now.breach_probability)}."
        )
        figures = now.budget_remaining_ratio, now.burn_rate, now.breach_probability
        warnings = tuple(each for each in now.warnings if each not in reason)
        return Verdict(now.service, not faults, reason, *figures, warnings)

    with ExitStack() as stack:
        fleet = connect(
            stack,
            found,
            prometheus,
            seconds,
            state=state or scratch_state(stack),
            tenant=tenant,
            ca_file=ca_file,
            period_start=period_start,
            overrides=Overrides(mode=mode),
            mode_query=mode_query,
        )
        verdicts = tuple(map(judge, fleet.cycle(moment_of(at, found, seconds), progress)))
    return Check(all(verdict.passes for verdict in verdicts), verdicts)
