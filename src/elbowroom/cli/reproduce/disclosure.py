"""`elbowroom reproduce disclosure`."""

from elbowroom.cli.output import Json, ResultPath, Seed, print_blocks, print_json, progress_bar


def run(*, train: bool = False, out: ResultPath = None, seed: Seed = 0, json: Json = False) -> None:
    """Run the buffer disclosure's two examples and test its claim of accuracy.

    Parameters
    ----------
    train
        Train the Q-network afresh in place of using the shipped one.
    out
        Write the policy here.
    """
    from elbowroom.buffer.matrix.disclosure import reproduce_disclosure
    from elbowroom.report.buffer.matrix import disclosure_blocks

    with progress_bar("Reproducing") as progress:
        found = reproduce_disclosure(train=train, seed=seed, progress=progress)
    if out:
        found.policy.save(out)
    if json:
        print_json(found)
    else:
        print_blocks(disclosure_blocks(found))
