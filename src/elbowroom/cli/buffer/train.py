"""`elbowroom buffer train`."""

from pathlib import Path
from typing import Annotated

from elbowroom.cli.output import (
    KEEPS_INPUTS,
    Json,
    Seed,
    print_json,
    print_table,
    progress_bar,
    say,
)


def run(
    *scenarios: Path,
    out: Annotated[Path, KEEPS_INPUTS],
    rounds: int | None = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train the controller.

    With scenarios, it tunes the shipped policy to them and grades the result on arrivals that
    training did not see. With none, it rebuilds the shipped policy from nothing, in some minutes.

    Parameters
    ----------
    scenarios
        Your switches and their traffic.
    out
        Write the policy here.
    rounds
        Rounds of 100 trials: by default 2 with scenarios and 40 without.
    """
    from elbowroom import buffer
    from elbowroom.report.buffer import scores

    with progress_bar("Training") as progress:
        training = buffer.train(*scenarios, rounds=rounds, seed=seed, progress=progress)
    training.policy.save(out)
    if json:
        print_json(training)
        return
    if training.grades:
        print_table(*scores.grade_table(training.grades, "Trained"), text_columns=2)
    say(f"Trained on {training.steps:,} polls in {training.seconds:.0f} s. Wrote {out}.")
