"""Rebuild the bundled SONiC dumps by simulation: `python -m reference.sonic_example`."""

import json
from typing import Any

import jsonpatch

from elbowroom.buffer import advise
from elbowroom.buffer.sim.scenario import Scenario, build
from elbowroom.buffer.sim.simulator import Simulator
from elbowroom.io import files
from reference.sonic_configs import stock_buffers
from reference.sonic_switch import simulator_rows

FOLDER = files.EXAMPLES / "sonic"
PORTS = [f"Ethernet{4 * port}" for port in range(4)]
QUEUES, SNAPSHOTS, GAP_SECONDS, POOL_BYTES = 5, 5, 60, 3_072_000


def scenario() -> Scenario:
    """Four ports; the first is overloaded, and two others see bursts."""
    bursts = {"kind": "bursts", "every": "400ms", "size": ["10%", "50%"], "rate": "8Gbps"}
    switch = {"ports": len(PORTS), "queues": QUEUES, "rate": "1Gbps", "buffer": f"{POOL_BYTES}B"}
    return build(
        switch=switch | {"reserved": "1518B", "scheduler": "wrr"},
        duration=f"{SNAPSHOTS * GAP_SECONDS}s",
        poll="10s",
        traffic=[
            {"kind": "poisson", "load": "10%", "queues": [0, 1]},
            {"kind": "poisson", "load": "95%", "ports": [0], "queues": [1]},
            bursts | {"ports": [1], "queues": [1]},
            bursts | {"ports": [2], "queues": [0]},
        ],
    )


def config() -> dict[str, Any]:
    """A config in the manner of the stock ones: all lossy queues share a profile at α = 8."""
    return {
        "PORT": {port: {"speed": "1000", "admin_status": "up"} for port in PORTS},
        "PORT_QOS_MAP": {port: {"pfc_enable": "3,4"} for port in PORTS},
        "SCHEDULER": {"even": {"type": "DWRR", "weight": "1"}},
        "QUEUE": {f"{port}|0-4": {"scheduler": "even"} for port in PORTS},
        "FLEX_COUNTER_TABLE": {"QUEUE": {"FLEX_COUNTER_STATUS": "enable"}},
        **stock_buffers(POOL_BYTES, 0),
        "BUFFER_QUEUE": {
            f"{port}|{queues}": {"profile": f"egress_{kind}_profile"}
            for port in PORTS
            for queues, kind in (("0-2", "lossy"), ("3-4", "lossless"))
        },
    }


def show_queue_counters(simulator: Simulator) -> str:
    """Return a simulator's counters as SONiC prints them."""
    layout = "{:>10} {:>6} {:>15} {:>16} {:>12} {:>15}"
    header = ("Port", "TxQ", "Counter/pkts", "Counter/bytes", "Drop/pkts", "Drop/bytes")
    lines = [layout.format(*header), layout.format(*("-" * len(title) for title in header))]
    for at, (line_bytes, frames, drops, _) in enumerate(simulator_rows(simulator)):
        counts = (f"{count:,}" for count in (frames, line_bytes - 20 * frames, drops, 1480 * drops))
        lines.append(layout.format(PORTS[at // QUEUES], f"UC{at % QUEUES}", *counts))
    return "\n".join(lines) + "\n"


def main() -> None:
    simulator = Simulator(scenario(), 0)
    snapshots = [FOLDER / f"counters-{number}.txt" for number in range(1, SNAPSHOTS + 1)]
    FOLDER.mkdir(exist_ok=True)
    for path in snapshots:
        simulator.advance(GAP_SECONDS)
        files.write(
            path, "Simulated output of: show queue counters\n" + show_queue_counters(simulator)
        )
    files.write(FOLDER / "config_db.json", json.dumps(config(), indent=2) + "\n")
    preparation = advise(
        FOLDER / "config_db.json", snapshots, interval_seconds=GAP_SECONDS
    ).preparation
    assert preparation
    prepared = jsonpatch.apply_patch(config(), list(preparation.patch))
    files.write(FOLDER / "config_db-prepared.json", json.dumps(prepared, indent=2) + "\n")


if __name__ == "__main__":
    main()
