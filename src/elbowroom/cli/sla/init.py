"""`elbowroom sla init`."""

from pathlib import Path

from elbowroom.cli import output


def run(
    path: Path = Path("scenario.yaml"),
    /,
    *,
    example: str = "starter",
    force: bool = False,
    json: output.Json = False,
) -> None:
    """Write a commented starter scenario.

    Parameters
    ----------
    path
        The file to write.
    example
        Which bundled scenario: starter, logged (with an outage log), chain, pair, suppliers or
        thesis.
    force
        Replace files that exist.
    """
    from elbowroom import sla

    written = sla.init(path, example=example, force=force)
    if json:
        output.print_json(written)
        return
    output.say(*(f"Wrote {file}" for file in written.files), f"Next: elbowroom sla plan {path}")
