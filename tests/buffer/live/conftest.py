import json
import subprocess
import sys

import pytest


@pytest.fixture(autouse=True)
def state_folder(tmp_path, monkeypatch):
    """Keep journals out of the user's own state folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state" / "elbowroom"


class Controller(subprocess.Popen):
    def until(self, kind, meanwhile=lambda: None):
        """Read the log up to an event of this kind, calling `meanwhile` at each other line."""
        for line in self.stdout:
            if (event := json.loads(line))["event"] == kind:
                return event
            meanwhile()
        raise AssertionError(f"no {kind} before the end: {self.stderr.read()}")


@pytest.fixture
def controller():
    """`controller(*options)` starts `buffer control` in a process of its own."""
    started = []

    def start(*options):
        command = [sys.executable, "-m", "elbowroom", "buffer", "control", "--duration", "60s"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(Controller([*command, *options], **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
