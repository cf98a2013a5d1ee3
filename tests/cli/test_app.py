import subprocess
import sys

import pytest

from elbowroom.cli import COMMANDS

EVERY = [(group, name) for group, names in COMMANDS.items() for name in names]


@pytest.mark.parametrize(("group", "name"), EVERY)
def test_every_command_has_help_and_json(cli, group, name):
    run = cli(group, name, "--help")
    assert run.code == 0
    assert "--json" in run.out


def test_no_help_imports_a_heavy_library():
    program = f"""
import sys
from elbowroom.cli import main
for command in {EVERY}:
    main([*command, "--help"])
sys.exit(" ".join({{"numpy", "pydantic", "polars", "numba"}} & set(sys.modules)) or 0)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_an_unknown_option_exits_2(cli):
    assert cli("sla", "plan", "edge.yaml", "--max-breech", "1%").code == 2


@pytest.mark.parametrize(
    "words", ["sla plan --out", "sla plan --report", "sla train --out", "buffer train --out"]
)
def test_a_result_is_never_written_over_the_scenario(cli, tmp_path, words):
    group, name, option = words.split()
    path = tmp_path / "mine.yaml"
    cli(group, "init", path)
    before = path.read_text()
    assert cli(group, name, path, option, path).code == 2
    assert path.read_text() == before
