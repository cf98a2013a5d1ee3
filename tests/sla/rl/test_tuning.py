import subprocess
import sys

import pytest

from elbowroom import sla
from elbowroom.io import files
from elbowroom.sla.rl.environment import STARTER
from tests.sla.builders import three_nines

SEARCH = {"trials": 4, "seeds": 3, "settings": {"steps": 500_000}}


def test_the_best_trial_has_the_least_mean_regret_and_can_be_trained_again(cli):
    starter = files.EXAMPLES / "sla" / "starter.yaml"
    fixed = "--steps", 100_000, "--set", "final_epsilon=0.5"
    result = cli("sla", "tune", starter, "--trials", 3, "--seeds", 2, *fixed, "--json").json
    best = result["best"]
    assert best["regret"] == min(sum(trial["regrets"]) / 2 for trial in result["trials"])
    assert "final_epsilon" not in best["settings"]
    chosen = [f"--set={name}={value}" for name, value in best["settings"].items()]
    again = cli("sla", "train", starter, *fixed, *chosen, "--seed", 1, "--json").json
    assert again["regret"] == best["regrets"][1]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address, and a progress callback that kills one of its two workers at work."""
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=0, processes=False, **loopback) as local, Client(local) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        elsewhere = tmp_path_factory.mktemp("worker")
        workers = [subprocess.Popen([*command, "--name", name], cwd=elsewhere) for name in "01"]

        def kill_one(_):
            busy = [state for state in list(local.scheduler.workers.values()) if state.processing]
            if busy and all(worker.poll() is None for worker in workers):
                workers[int(busy[0].name)].kill()
                workers[int(busy[0].name)].wait()

        try:
            client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, kill_one
            assert [worker.poll() for worker in workers].count(None) == 1
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_tuning_on_a_cluster_survives_a_worker_and_matches_local_cores(cluster):
    address, kill_one = cluster
    there = sla.tune(three_nines(), scheduler=address, progress=kill_one, **SEARCH)
    assert there == sla.tune(three_nines(), **SEARCH)


@pytest.mark.slow
def test_planning_on_a_cluster_survives_a_worker_that_cannot_see_the_logs(
    cluster, tmp_path, monkeypatch
):
    address, kill_one = cluster
    monkeypatch.chdir(tmp_path)
    sla.init("logged.yaml", example="logged")
    scenarios = [sla.load("logged.yaml"), *(three_nines(f"{days}d") for days in range(1, 7))]
    there = sla.plan_all(scenarios, scheduler=address, progress=kill_one)
    costs = [plan.optimal.expected_cost for plan in sla.plan_all(scenarios)]
    assert [plan.optimal.expected_cost for plan in there] == costs


def test_without_the_tune_extra_the_command_that_installs_it_is_named(cli, monkeypatch):
    monkeypatch.setattr("elbowroom.runtime.extras.find_spec", lambda _: None)
    refused = cli("sla", "tune", STARTER)
    assert refused.code == 2 and 'pip install ".[tune]"' in refused.err
