"""Result objects as plain JSON values, and the progress callback of long calls."""

import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any

Progress = Callable[[float], None]
"""Called now and then with the fraction of the work that is done."""


def no_progress(fraction: float) -> None:
    """Report nothing: the default for a `Progress` parameter."""


def plain(result: Any) -> Any:
    """Return a result as JSON values.

    A dataclass field declared with `repr=False` is left out, and an undefined number is None.
    """
    if dataclasses.is_dataclass(result):
        shown = (field.name for field in dataclasses.fields(result) if field.repr)
        return {name: plain(getattr(result, name)) for name in shown}
    if hasattr(result, "_asdict"):
        return plain(result._asdict())
    if hasattr(result, "tolist"):
        return plain(result.tolist())
    if isinstance(result, Mapping):
        return {str(key): plain(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [plain(value) for value in result]
    if isinstance(result, float) and not math.isfinite(result):
        return None
    if isinstance(result, date):
        return result.isoformat()
    return os.fspath(result) if isinstance(result, os.PathLike) else result


def to_json(result: Any, indent: int | None = None) -> str:
    """Return a result as the JSON text that `--json` prints."""
    return json.dumps(plain(result), indent=indent, allow_nan=False)
