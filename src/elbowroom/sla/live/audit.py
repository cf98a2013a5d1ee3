"""Whether a query that shows no bad event would show one.

A healthy service often has no series for its errors yet, and a misspelt query has none either.
The server's other series tell the two apart.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from elbowroom.runtime.prometheus import Prometheus
from elbowroom.sla.live.promql import STRING, Source, selectors_in
from elbowroom.sla.live.timeline import DAY

RECENT_SECONDS = 600
"""A series with no sample in this time is gone."""

_MATCHER = re.compile(rf"([a-zA-Z_][\w.]*)\s*(=~|!~|!=|=)\s*({STRING})")
_GRPC_ERRORS = (
    "Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists PermissionDenied "
    "ResourceExhausted FailedPrecondition Aborted OutOfRange Unimplemented Internal Unavailable "
    "DataLoss Unauthenticated"
)
# The codes that a label may come to have, by the form of one that it has.
_CODES = {
    r"[1-5]\d\d": [str(code) for code in range(400, 600)],
    "[1-5]xx": ["4xx", "5xx"],
    "[1-5]XX": ["4XX", "5XX"],
    "OK": [
        *_GRPC_ERRORS.split(),
        *re.sub(r"(?<=[a-z])(?=[A-Z])", "_", _GRPC_ERRORS).upper().split(),
    ],
    "0": [str(code) for code in range(1, 17)],
}


class _Matcher(NamedTuple):
    label: str
    operator: str
    quoted: str

    def accepts(self, value: str) -> bool:
        text = self.quoted[1:-1]
        text = text if self.quoted[0] == "`" else re.sub(r"""\\([\\"'])""", r"\1", text)
        try:
            same = bool(re.fullmatch(text, value)) if "~" in self.operator else text == value
        except re.error:  # RE2 has a little syntax that Python lacks
            return False
        return same != self.operator.startswith("!")

    def is_plausible(self, values: set[str]) -> bool:
        """Return whether it accepts one of a label's values, or an error code of their form."""
        forms = (form for form in _CODES if any(re.fullmatch(form, each) for each in values))
        return any(map(self.accepts, [*values, *(code for form in forms for code in _CODES[form])]))


def _matchers(selector: str) -> set[_Matcher]:
    name, _, rest = selector.partition("{")
    named = {_Matcher("__name__", "=", f'"{name.strip()}"')} if name else set()
    return named | {_Matcher(*each) for each in _MATCHER.findall(rest)}


class _Audit(NamedTuple):
    server: Prometheus
    at: int
    seconds: int

    def values(self, matchers: Iterable[_Matcher], label: str, seconds: int) -> set[str]:
        """Return a label's values in the series that match; an empty one where they lack it."""
        selector = ",".join(map("".join, sorted(matchers)))
        query = f"count by ({label}) (last_over_time({{{selector}}}[{seconds}s]))"
        return {each.labels.get(label, "") for each in self.server.query(query, self.at)}

    def has_series(self, selector: str, seconds: int) -> bool:
        return bool(self.server.query(f"count(last_over_time({selector}[{seconds}s]))", self.at))

    def fault(self, selector: str, proven: set[_Matcher]) -> str | None:
        """Say why a selector that has no series now might never get one."""
        matchers = _matchers(selector)
        metric = {each for each in matchers if each.label == "__name__"}
        scope, existed = metric | (matchers & proven), self.has_series(selector, self.seconds)
        if not metric:
            return None if existed else "no series has matched it"
        lately = RECENT_SECONDS if existed else DAY
        if not (is_exported := bool(self.values(scope, "__name__", lately))):
            if existed:
                return None
            if not self.values(scope := metric, "__name__", DAY):
                return "Prometheus has no metric of that name"
        for matcher in sorted(matchers - scope):
            if matcher.accepts(""):
                continue
            values = self.values(scope, matcher.label, lately) - {""}
            if existed:
                # A label that only errors have goes with them. One that others had was renamed.
                earlier = set() if values else self.values(scope, matcher.label, self.seconds)
                if any(each and not matcher.accepts(each) for each in earlier):
                    return f"that metric no longer has the label `{matcher.label}`"
            elif not values:
                return f"that metric has no label `{matcher.label}`"
            elif (is_exported or matcher not in proven) and not (
                matcher.is_plausible(values) or self.values(metric | {matcher}, "__name__", DAY)
            ):
                return f"`{matcher.label}` has only values such as {', '.join(sorted(values)[:5])}"
        return None


def invented_traffic(server: Prometheus, source: Source, at: int) -> str | None:
    """Say so if the events or the ratio that a source shows now come from no series."""
    totals, audit = selectors_in(source.queries[-1]), _Audit(server, at, DAY)
    if not (source.has_default and totals) or any(
        audit.has_series(each, RECENT_SECONDS) for each in totals
    ):
        return None
    if not source.total:
        return (
            f"Its ratio is only a default: {totals[0]} matches nothing. Give `errors` and `total`."
        )
    return f"Its traffic is only a default: {totals[0]} matches nothing. Take vector() out of it."


def doubt(
    server: Prometheus,
    source: Source,
    at: int,
    seconds: int,
    quiet_seconds: int,
    gives_series: bool,
) -> str | None:
    """Say why a source with no bad event for `quiet_seconds` is not to be believed, if it is not.

    The series of the last `seconds` are the evidence.
    """
    audit, own = _Audit(server, at, max(seconds, DAY)), selectors_in(source.query)
    present = [each for each in own if audit.has_series(each, RECENT_SECONDS)]
    others = [*present, *selectors_in(source.total or "")]
    proven = {matcher for each in others for matcher in _matchers(each)}
    for selector in (each for each in own if each not in present):
        if fault := audit.fault(selector, proven):
            return f"Its errors would not show: {selector} matches nothing, and {fault}."
    if source.total and (len(present) < len(own) or not gives_series):
        for selector in present:
            if server.query(f"count(changes({selector}[{quiet_seconds}s]) > 0)", at):
                return (
                    f"Its errors would not show: {selector} has events, but `errors` gives none. "
                    "A sum is empty while either side has no series; give each `or vector(0)`."
                )
    return None
