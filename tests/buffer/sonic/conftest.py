import json

import pytest


@pytest.fixture
def tables():
    """Three 1 Gbit/s ports whose queues 0-2 have a profile per port, and 3-4 are lossless."""
    ports = ["Ethernet0", "Ethernet4", "Ethernet8"]
    lossy = {"pool": "lossy", "size": "1518", "dynamic_th": "0"}
    return {
        "PORT": {port: {"speed": "1000"} for port in ports},
        "PORT_QOS_MAP": {port: {"pfc_enable": "3,4"} for port in ports},
        "BUFFER_POOL": {"lossy": {"size": "3000000", "type": "egress", "mode": "dynamic"}},
        "BUFFER_PROFILE": {name: dict(lossy) for name in [*ports, "paused"]},
        "BUFFER_QUEUE": {f"{port}|0-2": {"profile": port} for port in ports}
        | {f"{port}|3-4": {"profile": "paused"} for port in ports},
    }


@pytest.fixture
def dump(tmp_path):
    """`dump(document, name)` writes a JSON file."""

    def write(document, name="config.json"):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write
