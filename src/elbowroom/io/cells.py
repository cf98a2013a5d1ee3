"""A table's named columns, as text or numbers, with the place of each cell in its file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from elbowroom.errors import InputError, suggest
from elbowroom.io import files

MAX_BYTES = 500_000_000  # of a file, and of a workbook once unpacked
MAX_ROWS = 20_000_000
MAX_COLUMNS = 2_000

BLANKS = ["", "-", "--", "–", "—", "na", "n/a", "nan", "nat", "null", "none", "\\n"]
_PART = "\0part"


@lru_cache(4096)
def key(name: str) -> str:
    """Return a column's name as it is matched: `Start Time` and `startTime` are `start_time`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_compound(kind: pl.DataType) -> bool:
    """Return whether a column holds lists, objects or bytes."""
    return kind.is_nested() or kind == pl.Binary


@lru_cache(4096)
def squeezed(name: str) -> str:
    """Return a name's `key` without its separators, so that `starttime` matches too."""
    return key(name).replace("_", "")


@dataclass(frozen=True)
class InputTable:
    """The rows under a header, blank ones left out. Names match in any case and spacing."""

    path: files.StrPath
    cells: pl.DataFrame
    """Text, or a Parquet file's own types, in columns that are matched to `names` by position."""
    names: tuple[str, ...]
    rows: NDArray[np.int64]
    """The number of each row in the file, from 1."""
    part: str = ""
    """The name of its sheet, or the path of its list in JSON."""
    separator: str | None = None
    """Of a CSV file."""
    title: str = ""
    """The lines above the header."""

    def __len__(self) -> int:
        return len(self.rows)

    def find(self, *wanted: str) -> str | None:
        """Return the first of these columns that the table has, as the file spells it."""
        spelt = {squeezed(name): name for name in self.names}
        return next((spelt[name] for name in map(squeezed, wanted) if name in spelt), None)

    def _columns(self, name: str) -> list[pl.Series]:
        places = [at for at, own in enumerate(self.names) if squeezed(own) == squeezed(name)]
        if not places:
            hint = suggest(name, filter(None, self.names))
            raise InputError(f'{self.path}: no column "{name}"; {hint}')
        return [self.cells.to_series(place) for place in places]

    def column(self, name: str) -> pl.Series:
        """Return a column as it was read."""
        column, *twins = self._columns(name)
        if twins:
            raise InputError(f'{self.path}: {len(twins) + 1} columns are named "{name}"; keep one')
        return column

    def items(self, name: str) -> "InputTable":
        """Return a row for each item of a list, or each cell of the columns that share a name.

        Its `rows` are indices into this table.
        """
        frames = [each.to_frame("0").with_row_index() for each in self._columns(name)]
        frames = [each.explode("0") if each["0"].dtype == pl.List else each for each in frames]
        cells = pl.concat(frames, how="vertical_relaxed")
        return replace(self, cells=cells.select("0"), names=(name,), rows=cells["index"].to_numpy())

    def text(self, name: str) -> pl.Series:
        """Return a column as trimmed text, null where it is empty."""
        column = self.column(name)
        if is_compound(column.dtype):
            raise InputError(f'{self.path}: column "{name}" holds neither text nor numbers')
        column = column.dt.to_string("iso") if column.dtype == pl.Duration else column
        text = column.cast(pl.String).str.strip_chars()
        return text.set(empty, None) if (empty := text == "").any() else text

    def values(self, name: str) -> pl.Series:
        """Return a column as text, null also where it reads `N/A`, `null` or the like."""
        text = self.text(name)
        if not text.head(999).str.join().item().isascii():  # such as full-width digits
            text = text.str.normalize("NFKC")
        short = (text.str.len_bytes() <= 4).arg_true()
        blank = short.filter(text.gather(short).str.to_lowercase().is_in(BLANKS))
        return text.scatter(blank, None) if len(blank) else text

    def numbers(self, name: str) -> NDArray[np.float64]:
        """Return a column as finite numbers, NaN where blank.

        Decimal commas, thousands marks and `%` are understood.
        """
        text = self.values(name)
        numbers = text.cast(pl.Float64, strict=False)
        if self.separator and not (numbers.abs() >= 1000).any():
            self._refuse_thousands_point(name, text)
        if numbers.null_count() > text.null_count():
            digits = self._with_decimal_point(name, text.str.replace_all(r"[\s'’_%]", ""))
            per_cent = text.str.ends_with("%").cast(pl.Float64)
            numbers = digits.cast(pl.Float64, strict=False) / (1 + 99 * per_cent)
        unread = text.is_not_null() & ~numbers.is_finite().fill_null(False)
        self.refuse(unread, name, "is not a number")
        return numbers.to_numpy()

    def _refuse_thousands_point(self, name: str, text: pl.Series) -> None:
        """Refuse `1.440` where it could be 1440: between semicolons, or among whole numbers."""
        grouped = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
        for cells in (text.head(99), text):
            whole = cells.str.contains(r"^[-+]?\d*$")
            if not (whole | cells.str.contains(grouped)).all():
                return
        if self.separator == ";" or whole.any():
            hint = "is ambiguous; write thousands with no mark, and decimals with 2 or 4 digits"
            self.refuse(~whole, name, hint)

    def _with_decimal_point(self, name: str, digits: pl.Series) -> pl.Series:
        digits = digits.str.replace("−", "-")
        point = digits.str.contains(r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?$")
        comma = digits.str.contains(r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?$")
        if point.all() and comma.all():
            hint = "is ambiguous; save the column with a decimal point and no thousands marks"
            self.refuse(digits.str.contains(",", literal=True), name, hint)
        if (comma & ~point).sum() > (point & ~comma).sum():
            self.refuse(point & ~comma, name, "has a decimal point, and other rows a comma")
            return digits.str.replace_all(".", "", literal=True).str.replace(",", ".")
        self.refuse(comma & ~point, name, "has a decimal comma, and other rows a point")
        return digits.zip_with(~point, digits.str.replace_all(",", ""))

    def keep(self, wanted: NDArray[np.bool_]) -> "InputTable":
        """Return the table with only some rows."""
        if wanted.all():
            return self
        return replace(self, cells=self.cells.filter(pl.Series(wanted)), rows=self.rows[wanted])

    def with_columns(self, columns: Mapping[str, pl.Series]) -> "InputTable":
        """Return the table with other cells in some of its columns."""
        cells = [each.alias(self.column(name).name) for name, each in columns.items()]
        return replace(self, cells=self.cells.with_columns(cells))

    def place(self, index: int) -> str:
        """Return where a row is in the file, such as `row 7 of 2026`."""
        stacked = _PART in self.cells.columns
        return f"row {self.rows[index]}" + (f" of {self.cells[_PART][index]}" if stacked else "")

    def refuse(self, faulty: pl.Series | NDArray[np.bool_], name: str, problem: str) -> None:
        """Raise an error that names the first faulty cell of a column, if there is one."""
        found = pl.Series(faulty).arg_true()
        if len(found):
            cell = str(self.column(name)[found[0]] or "")[:60]
            more = f" ({len(found) - 1:,} more like it)" if len(found) > 1 else ""
            place = f"{self.path}: {self.place(found[0])}, column {name}"
            raise InputError(f'{place}: "{cell}" {problem}{more}')


def stack(parts: Sequence[InputTable], column: str) -> InputTable:
    """Join tables of like columns. A new column holds the sheet or list that each row is from."""
    if len(parts) == 1:
        return parts[0]
    places: dict[tuple[str, int], tuple[str, str]] = {}
    frames = []
    for part in parts:
        keys = list(map(squeezed, part.names))
        own = [
            places.setdefault((name, keys[:at].count(name)), (str(len(places)), part.names[at]))[0]
            for at, name in enumerate(keys)
        ]
        cells = part.cells.rename(dict(zip(part.cells.columns, own, strict=True)))
        frames.append(cells.with_columns(pl.lit(part.part).alias(_PART)))
    filled = sum(each.height * each.width for each in frames)
    check_size(parts[0].path, sum(map(len, frames)), len(places), 4 * filled)
    order, names = zip(*places.values(), strict=True)
    cells = pl.concat(frames, how="diagonal_relaxed").select(*order, _PART)
    rows = np.concatenate([part.rows for part in parts])
    title = "\n".join(part.title for part in parts)
    return InputTable(parts[0].path, cells, (*names, column), rows, title=title)


def check_size(path: files.StrPath, rows: int, columns: int, filled: int = MAX_BYTES) -> None:
    """Refuse a large table, or a grid that would dwarf the `filled` cells that it can hold."""
    if rows * columns > 5_000_000 + filled:
        raise InputError(
            f"{path}: {rows:,} rows by {columns:,} columns is too large for a file of this size; "
            "remove stray cells and unused columns, or save it as CSV"
        )
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(f"{path}: past the limit of {MAX_ROWS:,} rows or {MAX_COLUMNS:,} columns")
