"""Chains: `python -m benchmarks.chain`."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

import yaml

from benchmarks.measure import SHARED, Row, best_seconds, seconds, show
from elbowroom import files, sla
from elbowroom.sla.chain.arrangements import Arranger
from elbowroom.sla.chain.pooling import pool
from elbowroom.sla.chain.simulation import simulate_player
from reference import chain_pair, sla_simpy
from reference.chains import drawn_chain

_EXAMPLES = files.EXAMPLES / "sla"


def _command(name: str, scenario: dict, *options: str) -> tuple[dict, str]:
    """Run a command in a process of its own; return its result, and its time and memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "chain.yaml"
        path.write_text(yaml.safe_dump(scenario))
        command = [sys.executable, "-m", "elbowroom", "sla", name, str(path), "--json", *options]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            printed = process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
    taken = f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"
    return json.loads(printed), taken


def _planning(operators: int, **terms: float) -> Row:
    plan, taken = _command("plan", drawn_chain(operators, **terms))
    best = plan["policies"]["optimal"]
    gap = best["expected_cost"] / best["lower_bound"] - 1
    kind = "".join(f", {name.replace('_', ' ')}" for name in terms)
    return Row(
        f"`sla plan`, {operators} operators of 3 modes, hourly{kind}",
        f"{taken}; {gap:.1%} above its lower bound",
        target="under 10 s and 1 GB" * (operators == 50),
    )


def _against_reference() -> Iterator[Row]:
    folder = SHARED / "scenarios"
    if folder.is_dir():
        known = json.loads((folder / "reference.json").read_text())["chain.yaml"]
        found = sla.negotiate(sla.load(folder / "chain.yaml")).arrangements
        for name, each in found.items():
            played, peer = each.simulated, known.get(name, known["pooled"])["cost"]
            ours = f"{each.expected_cost:,.0f}; simulated {played.mean_cost:,.0f}"
            ours += f" ± {played.standard_error:.0f}"
            target = "within 0.5%" if name in known else "within 1% of pooled"
            yield Row(f"chain.yaml, {name}", ours, f"reference {peer:,.0f}", target=target)


def _simulation() -> Row:
    scenario = sla.load(_EXAMPLES / "chain.yaml")
    arranger = Arranger(scenario, scenario.model)
    deal, periods, few = arranger.splits["best-split"].deal, 200_000, 200
    ours = periods / best_seconds(lambda: simulate_player(deal, periods, threads=1))

    def in_simpy() -> None:
        rng = random.Random(0)
        for operator, table in zip(scenario.operators, deal.policy.tables, strict=True):
            service = sla_simpy.service_of(scenario.model_copy(update={"operators": (operator,)}))
            cells, edges = table.cells.tolist(), table.edges.tolist()

            def choose(minutes: float, mode: int, down: float, cells=cells, edges=edges) -> int:  # noqa: ANN001
                return cells[round(minutes / scenario.review)][mode][bisect_left(edges, down)]

            for _ in range(few):
                sla_simpy.run_period(service, choose, rng)

    peer = few / seconds(in_simpy)
    what = "Periods a second on one core, 3 operators, hourly, best split"
    return Row(what, f"{ours:,.0f}", f"SimPy {peer:,.0f}", ours / peer)


def _pair() -> Row:
    scenario = sla.load(_EXAMPLES / "pair.yaml")
    ours = best_seconds(lambda: pool(scenario.model))
    peer = best_seconds(lambda: chain_pair.least_cost(scenario), 1)
    what = "Pooled optimum of 2 operators, daily"
    return Row(what, f"{ours:.3f} s", f"a program over both accounts {peer:.2f} s", peer / ours)


def _environments() -> Iterator[Row]:
    single, parallel = (
        kind(_EXAMPLES / "pair.yaml") for kind in (sla.ChainEnv, sla.ChainParallelEnv)
    )
    orders = {name: parallel.action_space(name).sample() for name in parallel.possible_agents}
    for name, env, action in (
        ("Gymnasium", single, single.action_space.sample()),
        ("PettingZoo", parallel, orders),
    ):

        def play(env=env, action=action) -> None:  # noqa: ANN001
            for _ in range(100):
                env.reset()
                for _ in range(31):
                    env.step(action)

        yield Row(f"{name} steps a second, 2 operators", f"{3100 / best_seconds(play):,.0f}")


def rows() -> Iterator[Row]:
    yield from _against_reference()
    _command("negotiate", drawn_chain(6, modes=2))  # compiles
    for operators in (25, 50, 100, 200):
        yield _planning(operators)
    yield _planning(50, credits=True)
    yield _planning(50, switch_cost=100)
    for operators, credits in (10, False), (10, True), (25, False):
        taken = _command("negotiate", drawn_chain(operators, credits=credits))[1]
        what = f"`sla negotiate`, {operators} operators of 3 modes, hourly" + ", credits" * credits
        yield Row(what, taken, target="under 30 s" * (operators == 10))
    yield Row(
        "`sla quote`, 3 operators, credits", _command("quote", drawn_chain(3, 2, credits=True))[1]
    )
    yield _simulation()
    yield _pair()
    yield from _environments()


if __name__ == "__main__":
    show(rows())
