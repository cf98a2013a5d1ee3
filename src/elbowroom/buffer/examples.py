"""The bundled scenarios, and the captures of a simulated SONiC switch."""

from pathlib import Path

from elbowroom import files
from elbowroom.errors import InputError, suggest


def bundled() -> dict[str, Path]:
    """Return each example's file or folder, by name."""
    scenarios = sorted((files.EXAMPLES / "buffer").glob("*.yaml"))
    return {path.stem: path for path in scenarios} | {"sonic": files.EXAMPLES / "sonic"}


def write_example(path: files.StrPath, example: str = "starter") -> tuple[Path, ...]:
    """Copy an example to a new file, or `sonic` to a new folder. Return the files written."""
    source, target = bundled().get(example.lower()), Path(path)
    if source is None:
        raise InputError(f'there is no example "{example}"; {suggest(example, bundled())}')
    if target.exists():
        raise InputError(f"{path}: already exists; choose another name or remove it")
    files.check_writable(target)
    parts = sorted(source.rglob("*.*")) if source.is_dir() else [source]
    copies = tuple(target / part.relative_to(source) for part in parts)
    for part, copy in zip(parts, copies, strict=True):
        copy.parent.mkdir(parents=True, exist_ok=True)
        files.write(copy, part.read_bytes())
    return copies
