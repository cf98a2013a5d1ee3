"""`sla init`: a bundled scenario to start from."""

from elbowroom import files, starters


def init(path: files.StrPath, *, example: str = "starter", force: bool = False) -> starters.Written:
    """Write a bundled scenario, and beside it any logs that it reads."""
    return starters.write_example("sla", example, path, force)
