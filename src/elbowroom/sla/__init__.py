"""Error budgets: describe a contract, then simulate, solve, learn, share and follow it."""

import gc
from importlib.util import find_spec

import lazy_loader

# The public names are those of __init__.pyi. Each is imported on first use, for a quick start.
_import, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

# `help` and `import *` fetch every listed name, and this class cannot exist without its extra.
if find_spec("pettingzoo") is None:
    __all__.remove("ChainParallelEnv")


def __getattr__(name: str) -> object:
    """Import with the collector paused: Numba and pydantic make many objects and no garbage."""
    if not gc.isenabled():
        return _import(name)
    gc.disable()
    try:
        return _import(name)
    finally:
        gc.enable()


def __dir__() -> list[str]:
    return list(__all__)
