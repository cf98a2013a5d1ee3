"""The samples that a watcher has seen, kept in SQLite so that a restart loses none.

A series has a row of two numbers for each step: a query's value, and its weight. The weight is the
rate of all events, or 1 for a query that stands alone. It is zero where there were no events, and
NaN where nothing is known. A negative weight marks a gap that was filled from the counters on
either side of it.
"""

import sqlite3
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elbowroom.errors import InputError, OperationError
from elbowroom.io import files
from elbowroom.sla.penalty import Floats

FORMAT_VERSION = 2
_APPLICATION_ID = 0x454C4257  # "ELBW"
_BLOCK_STEPS = 250  # so that a block fills one page of the file
_NUMBER = np.dtype("<f8")
_SCHEMA = (
    """CREATE TABLE series (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, query TEXT NOT NULL,
        step_seconds INTEGER NOT NULL, UNIQUE (tenant, query, step_seconds))""",
    """CREATE TABLE blocks (series INTEGER NOT NULL, number INTEGER NOT NULL, steps BLOB NOT NULL,
        PRIMARY KEY (series, number))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_ADVICE = """CREATE TABLE IF NOT EXISTS advice (tenant TEXT NOT NULL, key TEXT NOT NULL,
    text TEXT NOT NULL, PRIMARY KEY (tenant, key))"""
_SERIES = "(SELECT id FROM series WHERE tenant = ? AND query = ? AND step_seconds = ?)"


class Samples(NamedTuple):
    """Consecutive rows of one series."""

    key: str
    first: int
    """The time of the first row, a multiple of the step. A row stands for the step before it."""
    rows: Floats


class Store:
    """A file of many series, of which this object sees those of one step and tenant."""

    def __init__(self, path: files.StrPath, step_seconds: int, tenant: str | None = None) -> None:
        files.declare_input(path)
        files.check_writable(path)
        self.path, self.step_seconds, self._tenant = Path(path), step_seconds, tenant or ""
        self._lock = threading.Lock()
        with self._open("IMMEDIATE") as database:
            owner, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and owner != _APPLICATION_ID:
                raise InputError(f"{path}: another program's database; choose another `state=`")
            if tables and version > FORMAT_VERSION:
                raise InputError(f"{path}: written by a newer elbowroom; upgrade to read it")
            if not tables or version == 1:
                for statement in _SCHEMA:
                    database.execute(statement)
            if tables and version == 1:
                self._migrate(database)
            database.execute(_ADVICE)

    def _migrate(self, database: sqlite3.Connection) -> None:
        """Move the one query of version 1, which has a row for each sample, into a series."""
        for query, step in database.execute("SELECT query, step_seconds FROM source").fetchall():
            stored = database.execute("SELECT at, value FROM samples ORDER BY at")
            times, values = np.fromiter(stored, np.dtype((float, 2))).T
            if len(times):
                places = ((times - times[0]) // step).astype(int)
                rows = np.full((places[-1] + 1, 2), np.nan)
                rows[places] = np.column_stack([values, np.ones(len(values))])
                self._merge(database, Samples(query.strip(), int(times[0]), rows), step)
        database.execute("DROP TABLE source")
        database.execute("DROP TABLE samples")

    @contextmanager
    def _open(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        """Yield a connection whose changes are committed together, or not at all."""
        try:
            with self._lock, closing(sqlite3.connect(self.path, 60)) as database, database:
                database.execute(f"BEGIN {kind}")
                yield database
        except sqlite3.OperationalError as error:
            raise OperationError(f"{self.path}: {error}") from None
        except sqlite3.DatabaseError:
            fix = "restore it, or choose another `state=`"
            raise InputError(f"{self.path}: not a watcher's state, or damaged; {fix}") from None

    def _blocks(self, database: sqlite3.Connection, key: str, step: int, numbers: range) -> Floats:
        blocks = np.full((len(numbers), _BLOCK_STEPS * 2), np.nan, _NUMBER)
        for number, steps in database.execute(
            f"SELECT number, steps FROM blocks WHERE series = {_SERIES} AND number BETWEEN ? AND ?",
            (self._tenant, key, step, numbers.start, numbers.stop - 1),
        ):
            if len(steps) != blocks[0].nbytes:
                raise sqlite3.DatabaseError
            blocks[number - numbers.start] = np.frombuffer(steps, _NUMBER)
        return blocks

    def _merge(self, database: sqlite3.Connection, samples: Samples, step: int) -> None:
        key, first, rows = samples
        numbers, inside = _span(first // step, len(rows))
        blocks = self._blocks(database, key, step, numbers)
        before, stored = blocks.copy(), blocks.reshape(-1, 2)[inside]
        # Nothing that was measured is replaced by an absence, an idle step or an estimate.
        better = (rows[:, 1] > 0) | (np.isfinite(rows[:, 1]) & ~(stored[:, 1] > 0))
        np.copyto(stored, rows, where=better[:, None] & np.isfinite(rows))
        changed = np.flatnonzero((blocks.view("u8") != before.view("u8")).any(axis=1)).tolist()
        if changed or not len(rows):  # with no rows, only the key is kept
            series = (self._tenant, key, step)
            database.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?)", series)
            database.executemany(
                f"INSERT OR REPLACE INTO blocks VALUES ({_SERIES}, ?, ?)",
                ((*series, numbers[each], blocks[each].tobytes()) for each in changed),
            )

    def add(self, pieces: Iterable[Samples]) -> None:
        """Keep new rows. A time that Prometheus has forgotten keeps its old value."""
        with self._open("IMMEDIATE") as database:
            for samples in pieces:
                self._merge(database, samples, self.step_seconds)

    def read(self, key: str, first: int, last: int) -> Floats:
        """Return the rows from the time `first` to `last`, both inclusive."""
        step = self.step_seconds
        numbers, inside = _span(first // step, max(last // step - first // step + 1, 0))
        with self._open() as database:
            return self._blocks(database, key, step, numbers).reshape(-1, 2)[inside]

    def extent(self, key: str) -> tuple[int, int] | None:
        """Return two times between which all of a series' rows lie, if it has any."""
        return self._extents(key, key).get(key)

    def extents(self, prefix: str) -> dict[str, tuple[int, int] | None]:
        """Return the extent of each series whose key has a prefix."""
        return self._extents(prefix, prefix + chr(sys.maxunicode))

    def _extents(self, first: str, last: str) -> dict[str, tuple[int, int] | None]:
        with self._open() as database:
            found = database.execute(
                "SELECT query, (SELECT min(number) FROM blocks WHERE blocks.series = id), "
                "(SELECT max(number) FROM blocks WHERE blocks.series = id) FROM series "
                "WHERE tenant = ? AND query BETWEEN ? AND ? AND step_seconds = ? ORDER BY query",
                (self._tenant, first, last, self.step_seconds),
            ).fetchall()
        block = _BLOCK_STEPS * self.step_seconds
        return {
            key: None if low is None else (low * block, (high + 1) * block - self.step_seconds)
            for key, low, high in found
        }

    def advice(self, key: str) -> str | None:
        """Return the text that was last kept under a key."""
        with self._open() as database:
            query = "SELECT text FROM advice WHERE tenant = ? AND key = ?"
            return next((text for (text,) in database.execute(query, (self._tenant, key))), None)

    def keep_advice(self, texts: Mapping[str, str]) -> None:
        """Keep the latest advice of some SLOs, which spares a restart the work."""
        with self._open("IMMEDIATE") as database:
            rows = ((self._tenant, key, text) for key, text in texts.items())
            database.executemany("INSERT OR REPLACE INTO advice VALUES (?, ?, ?)", rows)


def _span(first_step: int, count: int) -> tuple[range, slice]:
    """Return the blocks that hold some steps, and where in those blocks the steps are."""
    low, offset = divmod(first_step, _BLOCK_STEPS)
    return range(low, low + (offset + count) // _BLOCK_STEPS + 1), slice(offset, offset + count)
