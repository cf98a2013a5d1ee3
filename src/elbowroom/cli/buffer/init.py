"""`elbowroom buffer init`."""

from pathlib import Path

from elbowroom.cli.output import Json, print_json, say


def run(
    file: Path = Path("switch.yaml"), /, *, example: str = "starter", json: Json = False
) -> None:
    """Write a commented starter scenario.

    Parameters
    ----------
    file
        Where to write it. Nothing is overwritten.
    example
        starter, tcp or priorities; or sonic, a folder of captures from a simulated SONiC switch.
    """
    from elbowroom.buffer.examples import write_example

    written = write_example(file, example)
    if json:
        print_json({"files": written})
    elif file.is_dir():
        say(f"Wrote {len(written)} files to {file}.")
    else:
        say(f"Wrote {file}. Next: elbowroom buffer compare {file} --report report.html")
