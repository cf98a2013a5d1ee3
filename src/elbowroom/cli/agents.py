"""Finding the function that `--agent MODULE:CALLABLE` names."""

import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from elbowroom.errors import InputError


def load_callable(name: str) -> Callable[..., Any]:
    """Import it as `python -m` would, with the current folder searched first."""
    module, _, attribute = name.partition(":")
    if not attribute:
        raise InputError(f'--agent: "{name}" should be MODULE:CALLABLE, such as my_agent:act')
    sys.path.insert(0, "")
    try:
        found = pkgutil.resolve_name(f"{module.removesuffix('.py')}:{attribute}")
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f'--agent: cannot load "{name}": {error}') from None
    if not callable(found):
        raise InputError(f'--agent: "{name}" is not callable; name a function')
    return found
