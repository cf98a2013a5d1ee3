"""The status page: its files, and the JSON that its script draws."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elbowroom import results
from elbowroom.sla.live.fleet import Fleet
from elbowroom.sla.live.slo import Slo

if TYPE_CHECKING:
    from elbowroom.runtime.metrics import Page

_FOLDER = Path(__file__).with_name("page")
_FILES = {
    "/": ("index.html", "text/html"),
    "/status.css": ("status.css", "text/css"),
    "/status.js": ("status.js", "text/javascript"),
}
_PAST_POINTS = 360
_FUTURE_POINTS = 60
_MOST_INCIDENTS = 50
_QUANTILES = {"low": 0.05, "lower": 0.25, "median": 0.5, "upper": 0.75, "high": 0.95}


def _json(value: Any) -> tuple[str, bytes]:
    return "application/json", results.to_json(value).encode()


def detail(slo: Slo, at: int) -> dict[str, Any]:
    """Return the share of the budget left over time, the forecast's band, and the incidents."""
    start, end = slo.scenario.contract.bounds(at)
    now = slo.measure(slo.timeline(start - (end - start) * slo.scenario.contract.rolling, at))
    timeline, found, costs = now.timeline, now.incidents, now.incident_minutes
    shown = np.flatnonzero(costs > 1e-9)[::-1][:_MOST_INCIDENTS]
    edges = np.maximum(np.r_[found.starts[shown], found.ends[shown]], start)
    past = np.unique(np.r_[np.linspace(start, at, _PAST_POINTS), edges])
    seen = timeline.minutes_in(timeline.known, now.window_starts(past), past) > 0
    left = np.where(
        seen | (past == start) * (not now.contract.rolling),
        now.remaining_ratio(now.past_downtime(past)),
        math.nan,
    )
    future = at + (now.forecast_end - at) * np.linspace(0, 1, _FUTURE_POINTS) ** 1.5
    paths = now.remaining_ratio(
        now.future_downtime(future, slo.adviser.process() if slo.adviser else None)
    )
    band = dict(
        zip(_QUANTILES, np.quantile(paths, [*_QUANTILES.values()], axis=0).round(4), strict=True)
    )
    longest = np.argsort(now.gaps.starts - now.gaps.ends)[:_PAST_POINTS]
    return {
        "past": {"times": past.round(), "remaining": left.round(4)},
        "future": None if now.is_blind else {"times": future.round()} | band,
        "gaps": np.column_stack([now.gaps.starts, now.gaps.ends])[longest],
        "incidents": [
            {
                "start": found.starts[each],
                "end": found.ends[each],
                "in_progress": found.starts[each] == now.incident_since,
                "error_ratio": found.error_ratios[each],
                "budget_ratio": 1 - now.remaining_ratio(costs[each]),
            }
            for each in shown
        ],
        "incident_count": int((costs > 1e-9).sum()),
        "queries": [query for source in slo.sources for query in source.queries],
        "source": Path(slo.scenario.source).name,
    }


def pages(fleet: Fleet) -> "dict[str, Page]":
    """Return the pages by path. They only read."""

    def overview(query: dict[str, str]) -> tuple[str, bytes]:
        """Give the readings, unless they are still those of the cycle that the page has."""
        cycle = str(fleet.finished_at)
        slos = None if query.get("after") == cycle else fleet.readings
        clock = {"now": time.time(), "at": fleet.at, "step_seconds": fleet.store.step_seconds}
        return _json(clock | {"progress": fleet.progress, "cycle": cycle, "slos": slos})

    def one(query: dict[str, str]) -> tuple[str, bytes] | None:
        slo = fleet.watched.get(query.get("service", ""))
        return _json(detail(slo, fleet.at)) if slo and slo.is_fitted and fleet.at else None

    def file(name: str, kind: str) -> "Page":
        content = (_FOLDER / name).read_bytes()
        return lambda _: (f"{kind}; charset=utf-8", content)

    served = {path: file(*each) for path, each in _FILES.items()}
    return served | {"/api/slos": overview, "/api/slo": one}
