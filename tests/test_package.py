"""What holds for the package as a whole."""

import subprocess
import sys

EXTRAS = "pettingzoo optuna dask distributed httpx prometheus_client pyroute2 redis"


def assert_runs(program):
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_help_and_star_imports_need_no_extra():
    assert_runs(f"""
import pydoc, sys
sys.modules.update(dict.fromkeys({EXTRAS.split()}))
text = pydoc.plaintext.document
import elbowroom
from elbowroom.sla import *
from elbowroom.buffer import *
assert "negotiate" in text(elbowroom.sla)
assert "compare" in text(elbowroom.buffer)
assert "InputError" in text(elbowroom)
""")


def test_importing_changes_no_global_setting():
    assert_runs("""
import gc, importlib, logging, os, pkgutil, signal, sys
import matplotlib, numba, numpy, pettingzoo, polars
from numba.core import event

def settings():
    return {
        "environment": dict(os.environ),
        "gc": gc.get_threshold(),
        "logging": [logging.root.level, *logging.root.handlers],
        "matplotlib": dict.copy(matplotlib.rcParams),
        "numba": {name: value for name, value in vars(numba.config).items() if name.isupper()},
        "numba events": {kind: list(each) for kind, each in event._registered.items() if each},
        "numpy": numpy.geterr(),
        "signals": signal.getsignal(signal.SIGINT),
        "recursion": sys.getrecursionlimit(),
    }

before = settings()
import elbowroom
for module in pkgutil.walk_packages(elbowroom.__path__, "elbowroom."):
    importlib.import_module(module.name)
after = settings()
assert not [name for name in before if before[name] != after[name]], [
    name for name in before if before[name] != after[name]]
""")
