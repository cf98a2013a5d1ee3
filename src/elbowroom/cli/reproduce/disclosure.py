"""`elbowroom reproduce disclosure`."""

from typing import TYPE_CHECKING

from elbowroom.cli.output import (
    Json,
    ResultPath,
    Seed,
    print_json,
    print_table,
    progress_bar,
    say,
)

if TYPE_CHECKING:
    from elbowroom.buffer.matrix.accuracy import Accuracy
    from elbowroom.buffer.matrix.disclosure import Example


def _show_example(number: int, example: "Example") -> None:
    from elbowroom.buffer.matrix.model import QALLOC, QMIN

    say(
        f"Example {number}: {example.moves} moves; the exact allocator takes {example.exact_moves}."
    )
    lines = {
        "QMin": example.start[:, QMIN],
        "QAlloc at the start": example.start[:, QALLOC],
        "Ours, when loss ends": example.matrix[:, QALLOC],
        "Ours, at rest": example.at_rest[:, QALLOC],
        "Published": example.published[:, QALLOC],
    }
    header = ("Port/queue", *(f"{port}/{queue}" for port, queue, *_ in example.start))
    print_table(header, ((label, *map(str, units)) for label, units in lines.items()))


def _accuracy_row(record: "Accuracy") -> tuple[str, ...]:
    return (
        f"{record.ports}×{record.queues}",
        record.pool,
        f"1 to {record.largest_cap}" if record.largest_cap else "10 and 18",
        f"{record.loss_ended:.2%}",
        f"{record.stayed_ended:.2%}",
        str(record.left_bounds),
        f"{record.median_moves:,g}",
        f"{record.median_exact_moves:,g}",
    )


def run(*, train: bool = False, out: ResultPath = None, seed: Seed = 0, json: Json = False) -> None:
    """Run the buffer disclosure's two examples and test its claim of accuracy.

    Parameters
    ----------
    train
        Train the Q-network afresh in place of using the shipped one. Needs the extra `deep`.
    out
        Write the policy here.
    """
    from elbowroom.buffer.matrix.disclosure import reproduce_disclosure

    with progress_bar("Reproducing") as progress:
        found = reproduce_disclosure(train=train, seed=seed, progress=progress)
    if out:
        found.policy.save(out)
    if json:
        print_json(found)
        return

    say(f"Published figures: {found.source}.")
    print_table(
        ("Claim", "Published", "Ours", "Holds"),
        (
            (
                claim.claim,
                f"{claim.published:.0%}",
                f"{claim.ours:.2%}",
                "yes" if claim.holds else "no",
            )
            for claim in found.claims
        ),
    )
    for number, example in enumerate(found.examples, 1):
        _show_example(number, example)
    say(f"The learned policy alone, on {found.untrained.states:,} random feasible states a row:")
    header = (
        "Switch",
        "Pool",
        "Caps",
        "Loss ended",
        "For good",
        "Out of bounds",
        "Median moves",
        "Exact",
    )
    print_table(header, map(_accuracy_row, found.accuracy), 3)
    best = found.optimum
    say(
        f"An untrained policy ends loss for good in {found.untrained.stayed_ended:.2%} "
        "of the first row's states.",
        "",
        f"The reward table solved exactly, for one port and its {best.starts:,} lossy allocations:",
        f"  as a continuing task, the best policy ends loss from {best.continuing_loss_ended:.2%};",
        f"  if episodes stop when loss ends, from {best.episodic_loss_ended:.2%}.",
        f"  The best return is {best.continuing_return:.3f} "
        f"and the learned policy's {best.learned_return:.3f}.",
    )
