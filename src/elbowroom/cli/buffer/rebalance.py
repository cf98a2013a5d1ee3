"""`elbowroom buffer rebalance`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from elbowroom.cli.output import Json, OutputPath, print_json, print_table, say

if TYPE_CHECKING:
    from elbowroom.buffer.matrix.rebalancing import Rebalancing

_ROWS_SHOWN = 64


def _show(result: "Rebalancing") -> None:
    from elbowroom.buffer.matrix.model import COLUMNS, PORT, QUEUE

    changes = {(c.port, c.queue): f"{c.after_units - c.before_units:+}" for c in result.changes}
    rows = result.matrix[:_ROWS_SHOWN].tolist()
    cells = ((*map(str, row), changes.get((row[PORT], row[QUEUE]), "")) for row in rows)
    print_table((*COLUMNS, "Change"), cells, 0)
    if hidden := len(result.matrix) - len(rows):
        say(f"{hidden:,} more row(s) are left out; --out and --json give them all.")

    pools = "one shared pool" if result.pool == "shared" else "a pool for each port"
    moves = f"{result.moves:,} move(s), with {pools}"
    if result.moves != result.exact_moves:
        moves += f"; the exact allocator takes {result.exact_moves:,}"
    if result.loss_ended:
        say(f"Every queue holds its QMin after {moves}.")
        return
    verdict = (
        "This policy left loss that could be ended"
        if result.feasible
        else "Not all needs can be met"
    )
    say(f"{verdict}. {len(result.shortfall):,} queue(s) still drop after {moves}.")
    for short in sorted(result.shortfall, key=lambda short: short.priority)[:_ROWS_SHOWN]:
        cause = (
            f"; its QMin is {short.above_cap_units:,} above QMax" if short.above_cap_units else ""
        )
        place = f"port {short.port}, queue {short.queue} ({short.priority} priority)"
        say(f"  {place} is short by {short.units:,}{cause}")


def run(
    matrix: Path,
    /,
    *,
    policy: str = "exact",
    pool: Literal["dedicated", "shared"] = "dedicated",
    out: OutputPath = None,
    json: Json = False,
) -> None:
    """Move units between the queues of a matrix until loss ends.

    Parameters
    ----------
    matrix
        CSV, JSON or bracketed text, with a row for each queue: Port, Queue, QMin, QMax, QAlloc,
        PAvail, QDrop, PDrop. `buffer init FILE.csv --example matrix` writes one.
    policy
        exact, learned, or a file from `reproduce disclosure --train --out`.
    pool
        Whether each port has its own units, or all ports share theirs.
    out
        Write the new matrix here, as .csv, .json or .txt.
    """
    from elbowroom.buffer.matrix.formats import write_matrix
    from elbowroom.buffer.matrix.rebalancing import rebalance

    result = rebalance(matrix, policy, pool)
    if out:
        write_matrix(out, result.matrix)
    if json:
        print_json(result)
        return
    _show(result)
    say(*result.notes, *([f"Wrote {out}."] if out else []))
