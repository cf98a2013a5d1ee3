"""What a row's status or type means: up, down, planned work and so on."""

import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from elbowroom.errors import InputError
from elbowroom.io.cells import InputTable
from elbowroom.sla.history.outages import Floats
from elbowroom.sla.history.rows import NO_TIME, Mask, Rows, fold, words
from elbowroom.sla.history.spec import History
from elbowroom.units import show_count

States = NDArray[np.int8]


class RowState(IntEnum):
    """What a label says of its row. A `REMARK` leaves the state as it was."""

    OTHER, DOWN, UP, DEGRADED, UNKNOWN, PLANNED, VOID, OPEN, CLOSED, REMARK = range(10)


OTHER, DOWN, UP, DEGRADED, UNKNOWN, PLANNED, VOID, OPEN, CLOSED, REMARK = RowState

_REMOVED = "cancell?ed|duplicated?|declined|deleted|discarded|merged|rejected|excluded?( from sla)?"
_VOCABULARY = {
    DOWN: "down|crit(ical)?|(major |partial |unplanned )?outage|fail(ed|ing|ures?)?|error|offline|"
    "unreachable|unavailable|unhealthy|alarm|alert(ing)?|not (ok|available|responding)|trouble",
    UP: "up|ok(ay)?|online|available|reachable|operational|healthy|success(ful)?|pass(ed|ing)?|"
    "normal",
    DEGRADED: "warn(ing)?|degraded( performance)?|slow|pending|unconfirmed( down)?",
    UNKNOWN: "unknown|paused?|start(ed)?|no ?data|insufficient data|unmonitored|suspended",
    PLANNED: r"(under )?((planned|scheduled|maintenances?)\b ?)+"
    r"(outages?|down(time)?|works?|change|window)?|planned \w+|(planned|scheduled) .* maintenance",
    VOID: _REMOVED + r"|false (alarm|positive)|test|tutorial|\w+ advisory|account notification",
    OPEN: "open(ed)?|problem|active|ongoing|firing|fired|trigger(ed)?|acknowledged?|investigating|"
    "identified|monitoring",
    CLOSED: "resolved?|closed?|done|completed|recover(ed|y)|restored|cleared|fixed|postmortem",
    REMARK: r"notif\w+( info)?|escalated?|(re)?assign(ed)?|annotate|comment|note|snoozed?",
}
_REMOVAL = (
    rf"(date )?({_REMOVED})( (at|on|of|by|into|date|time))+"  # a column that says when or how
)
_OPPOSITES = {UP: DOWN, DOWN: UP, OPEN: CLOSED, CLOSED: OPEN}
_FILLER = r"\b(is|has|in|host|service|probe|monitor|state|status|hard|soft|log entry)\b ?"
STATE_NAMES = r"\b(status|state|event|type|result|outcome|up|down|outage|success\w*|fail\w*|ok)\b"
_KIND_NAMES = (
    STATE_NAMES
    + r"|\b(kind|category|impact|severity|class|resolution|mode|cause|reason|sheet|list)\b"
)
MONITOR_NAMES = (
    r"(\w+ ){0,2}(monitor|host(name)?|service|check|object(id)?|sensor|device|instance|site|url|"
    r"component|target|endpoint|alert(name)?|alarm|trigger|incident|node|system|app|list|operator|"
    r"metric|interface|port|link|circuit|server|cluster)s?"
    r"( (friendly |display )?(id|name|key|url|number|instance|description))?"
)
_NOT_OWN = r"\b(last|latest|recent|prev(ious)?|old|prior|before|^from|from$|current \w+|expected)\b"
_TRUTH = dict.fromkeys(("true", "yes", *"ytx1"), True) | dict.fromkeys(
    ("false", "no", *"nf0"), False
)
_MOST_LABELS = 30


def _meaning(label: str) -> RowState:
    said = words(unicodedata.normalize("NFKC", label[:200]).partition("(")[0])
    said = re.sub(_FILLER, "", said.replace("in downtime", "planned")).strip()
    return next((state for state, each in _VOCABULARY.items() if re.fullmatch(each, said)), OTHER)


def _flag(name: str) -> RowState:
    """Return what yes means in a column of this name, such as `is_up` or `Planned?`."""
    return _meaning(name.partition("{")[0].rpartition(".")[2])


class Labels(NamedTuple):
    """A column of labels, and what each of them means."""

    name: str
    cells: pl.Series
    meanings: dict[str, RowState]

    def having(self, *states: RowState) -> list[str]:
        """Return the labels that mean one of these states."""
        return [label for label, state in self.meanings.items() if state in states]

    def is_flag(self) -> bool:
        """Return whether the column answers yes or no to its name."""
        return all(fold(label) in _TRUTH for label in self.meanings if label)

    def are_type_codes(self) -> bool:
        """Return whether the column sorts rows into types that are numbers."""
        coded = len(self.meanings) > 1 and all(map(str.isdigit, self.meanings))
        return coded and words(self.name) == "type"

    def states(self) -> States:
        """Return each row's state."""
        states = self.cells.replace_strict(self.meanings, default=OTHER, return_dtype=pl.Int8)
        return states.to_numpy().copy()

    def question(self, table: InputTable, cause: str, seconds: Floats | None = None) -> InputError:
        """Return the question of which values mean down. Of two, it suggests the briefer."""
        times = np.zeros(len(table)) if seconds is None else np.nan_to_num(seconds)
        rows = pl.DataFrame({"label": self.cells, "time": times}).group_by("label")
        found, total = rows.agg(pl.len(), pl.sum("time")).sort("time", "label").rows(), times.sum()
        listed = ", ".join(
            f'"{label[:40]}" ({show_count(count, "row")}'
            + (f", {time / total:.1%} of the time)" if total else ")")
            for label, count, time in found[:12]
        )
        hint = "List those that do, with commas, as `down=`"
        if len(found) == 2 and total:
            hint = f'If it is "{found[0][0]}", give `down="{found[0][0]}"`'
        return InputError(
            f"{table.path}: {cause}. Which values of column {self.name} mean down? It holds "
            f"{listed}. {hint}. If another column tells, name that with `status=`"
        )


def _labels(table: InputTable, name: str, history: History) -> Labels:
    cells = table.text(name).fill_null("")
    commonest = cells.value_counts(sort=True, name="rows").to_series().head(1000)
    meanings = {label: _meaning(label) if label else UNKNOWN for label in sorted(commonest)}
    if (yes := _flag(name)) and Labels(name, cells, meanings).is_flag():
        truths = {True: yes, False: _OPPOSITES.get(yes, OTHER), None: UNKNOWN}
        meanings = {label: truths[_TRUTH.get(fold(label))] for label in meanings}
    # A value that the user asks for by name is meant to count, even `maintenance`.
    tests = [
        test for test in history.where if (test.operator, table.find(test.column)) == ("=", name)
    ]
    asked = [value for test in tests for value in test.values]
    asked += list(history.weights or ()) if table.find(history.severity or "") == name else []
    for label, state in meanings.items():
        if state in (PLANNED, VOID) and fold(label) in map(fold, asked):
            meanings[label] = DOWN
    return Labels(name, cells, meanings)


def marks(rows: Rows) -> dict[RowState, Mask]:
    """Return the rows that any of their own types, tags or flags calls void, planned and so on."""
    table, contents = rows.table, {each.name: each.content for each in rows.columns}
    found = {state: np.zeros(len(table), bool) for state in (VOID, PLANNED, OPEN, CLOSED)}
    outer = re.escape(rows.start[: rows.start.rfind(".") + 1])
    for name in dict.fromkeys(table.names):
        # `status.name` tells of the row, and `service.status` of something else.
        inner = re.sub(rf"^({outer})?((fields|attributes|properties)\.)*", "", name)
        field = words(inner.partition(".")[0])
        if name in contents and re.fullmatch(_REMOVAL, field + " at" * (contents[name] == "time")):
            found[VOID] |= (~table.values(name).str.contains(NO_TIME)).fill_null(False).to_numpy()
        elif re.fullmatch("(label|tag)s?( name)?", words(inner)) or (
            contents.get(name, "time") != "time"
            and (_flag(field) or (contents[name] != "number" and re.search(_KIND_NAMES, field)))
            and not re.search(_NOT_OWN, field)
        ):
            column = _labels(items := table.items(name), name, rows.history)
            for state in filter(column.having, found):
                found[state][items.rows[column.states() == state]] = True
    return found


def status_column(rows: Rows, timed: bool) -> Labels | None:
    """Return the column that says up or down, or else the likeliest column of codes."""
    table, history, down = rows.table, rows.history, set(map(fold, rows.history.down))

    def trusted(column: Labels) -> Labels:
        """Among rows with lengths, a priority of Critical or Normal does not mean down or up."""
        plain = {"up", "down"} <= set(map(fold, column.meanings))
        if plain or not timed or re.search(STATE_NAMES, words(column.name)):
            return column
        return column._replace(meanings=dict.fromkeys(column.meanings, OTHER))

    def merit(column: Labels) -> tuple[float, ...]:
        said, both = (
            words(column.name),
            bool(column.having(UP, CLOSED) and column.having(DOWN, OPEN)),
        )
        return (
            bool(down.intersection(map(fold, column.meanings))),
            both and not column.having(OTHER),
            both,
            bool(column.having(UP) and re.search(STATE_NAMES, said)),
            said in ("status", "state"),
            len(column.meanings) > 1,
            said.endswith(("status", "state")),
            bool(re.search(STATE_NAMES + "|value|code", said)),
            -len(column.meanings),
        )

    candidates = (
        trusted(_labels(table, name, history))
        for name, cells, content, _ in rows.columns
        if cells
        and content != "time"
        and len(set(cells)) <= _MOST_LABELS
        and not re.search(rf"{_NOT_OWN}|(\b|event)id$|^({MONITOR_NAMES})$", words(name))
    )
    if history.status:
        found: Labels | None = _labels(table, history.status, history)
    else:
        found = max(candidates, key=merit, default=None)
    if not down:
        return found
    if found is None:
        raise InputError(f"{table.path}: name the column that `down=` is about with `status=`")
    # "Down (acknowledged)" is down too. A step such as "acknowledged" does not end an outage.
    listed = [each for each in found.meanings if down & {fold(each), fold(each.partition("(")[0])}]
    if not listed and (found.having(DOWN, OPEN, CLOSED) or len(found.having(OTHER)) > 1):
        raise found.question(table, f"no row has {found.name} {', '.join(history.down)}")
    others = {OTHER: UP, DOWN: UP, DEGRADED: UP, OPEN: REMARK}
    meanings = {label: others.get(state, state) for label, state in found.meanings.items()}
    return found._replace(meanings=meanings | dict.fromkeys(listed, DOWN))
