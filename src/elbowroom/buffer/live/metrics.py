"""A controller's state as Prometheus metrics."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from elbowroom.buffer.counting import MISSING
from elbowroom.buffer.live.pilot import Kind, Pilot
from elbowroom.errors import InputError, OperationError

_PREFIX = "elbowroom_buffer_"
_KNOBS = {"alpha": "alpha", "limit": "limit_bytes"}
_COUNTERS = {"sent_bytes": "Bytes sent.", "dropped_frames": "Frames dropped."}


class _PilotCollector(Collector):
    """Reads the pilot when scraped, so that a poll pays nothing for metrics."""

    def __init__(self, pilot: Pilot) -> None:
        self._pilot = pilot

    def collect(self) -> Iterator[Metric]:
        pilot = self._pilot
        events = CounterMetricFamily(_PREFIX + "events", "Log lines by kind.", labels=["event"])
        for kind in get_args(Kind):
            events.add_metric([kind], pilot.events[kind])
        yield events
        yield GaugeMetricFamily(
            _PREFIX + "stale", "1 while the counters stand still.", int(pilot.sampler.stale)
        )
        name = _PREFIX + _KNOBS[pilot.survey.knob]
        settings = GaugeMetricFamily(name, "In force at the last decision.", labels=["group"])
        for group, value in zip(pilot.survey.groups, pilot.in_force, strict=False):
            if not math.isnan(value):
                settings.add_metric([group], value)
        yield settings
        for name, meaning in _COUNTERS.items():
            family = CounterMetricFamily(_PREFIX + name, meaning, labels=["queue"])
            totals = getattr(pilot.counters, name).tolist()
            for queue, total in zip(pilot.survey.layout.names, totals, strict=False):
                if total != MISSING:
                    family.add_metric([queue], total)
            yield family


@contextmanager
def serving(pilot: Pilot, address: str) -> Iterator[None]:
    """Serve `/metrics` at `HOST:PORT`, or on loopback if only a port is given."""
    host, _, port = address.rpartition(":")
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
        raise InputError(f'--metrics: cannot read "{address}"; write it like 9465 or 0.0.0.0:9465')
    registry = CollectorRegistry()
    registry.register(_PilotCollector(pilot))
    try:
        server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1", registry)
    except OSError as error:
        raise OperationError(f"--metrics: cannot listen on {address}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
