"""Running jobs on this machine's cores, or on a Dask cluster.

Local jobs run in threads: kernels and NumPy release the GIL, share what they have compiled, and
would not survive a fork. A cluster's workers need elbowroom installed but may not see the
client's files, so a job holds loaded objects and never paths.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from elbowroom.errors import InputError, OperationError
from elbowroom.results import Progress, no_progress
from elbowroom.runtime import extras, kernels

Job = TypeVar("Job")
Result = TypeVar("Result")

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 120.0


def run_all(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> list[Result]:
    """Return `work(job)` for each job, in order, or raise the error of one that fails.

    With the address of a Dask `scheduler` its workers do the work, and the jobs of one that stops
    pass to the others.
    """
    if scheduler is not None:
        with _connected(scheduler) as client:
            return _on_cluster(client, work, jobs, progress)
    finished = itertools.count(1)

    def counted(job: Job) -> Result:
        result = work(job)
        progress(next(finished) / len(jobs))
        return result

    return kernels.in_threads(counted, jobs)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    extras.require("distributed", "cluster", "Running on a Dask scheduler")
    import distributed
    from distributed.comm import get_address_host_port

    try:
        get_address_host_port(address, strict=False)
    except ValueError:
        raise InputError(
            f'scheduler: cannot read "{address}"; write it like tcp://127.0.0.1:8786'
        ) from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise OperationError(
            f"{address}: no Dask scheduler answers; start one with `dask scheduler`"
        ) from None
    with client, client.as_current():
        try:
            yield client
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise OperationError(f"{address}: the cluster lost a job: {error}") from None


def _on_cluster(
    client: Any, work: Callable[[Job], Result], jobs: Sequence[Job], progress: Progress
) -> list[Result]:
    from distributed import wait

    futures = client.map(work, jobs, pure=False)
    waiting = {future: index for index, future in enumerate(futures)}
    results: dict[int, Result] = {}
    last_staffed = time.monotonic()
    while waiting:
        try:
            # Each result is fetched at once, so that it does not go with its worker.
            for future in wait(list(waiting), timeout=1, return_when="FIRST_COMPLETED").done:
                results[waiting.pop(future)] = future.result()
            progress(len(results) / len(jobs))
        except TimeoutError:
            if client.nthreads():
                last_staffed = time.monotonic()
            elif time.monotonic() - last_staffed > NO_WORKER_SECONDS:
                address = client.scheduler.address
                raise OperationError(
                    f"{address}: no worker for {NO_WORKER_SECONDS:g} s; "
                    f"start some with `dask worker {address}`"
                ) from None
    return [results[index] for index in range(len(jobs))]
