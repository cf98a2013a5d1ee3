"""What the benchmarks share: a timer, a row of the table, and how a module runs alone."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"


class Row(NamedTuple):
    """One measured figure, beside its peer's from the same run."""

    what: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    target: str = ""

    def markdown(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:,.{0 if self.ratio >= 20 else 1}f}x"
        return f"| {self.what} | {self.ours} | {self.peer} | {ratio} | {self.target} |"


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the shortest wall time of some calls, after one that warms up."""
    work()
    return min(seconds(work) for _ in range(repeats))


def seconds(work: Callable[[], object]) -> float:
    """Return the wall time of one call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def show(rows: Iterable[Row]) -> None:
    """Print rows as a Markdown table, each as soon as it is measured."""
    print("| What | elbowroom | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    for row in rows:
        print(row.markdown(), flush=True)
