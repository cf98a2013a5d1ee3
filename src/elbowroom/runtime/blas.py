"""Keeping BLAS to one thread. On small matrices more threads double the CPU time and save none."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS for a block. The limit is the whole process's, so the last to leave lifts it."""
    from threadpoolctl import threadpool_limits  # its import sets an environment variable

    global _users
    with _lock:
        if not _users:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
