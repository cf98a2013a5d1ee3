"""Pyrra's `latencyNative` on native histograms, which only remote write can put in the past."""

import struct

import httpx
import pytest
import yaml

from benchmarks.servers import Server
from elbowroom import sla

START, MINUTES = 1_775_001_600, 130


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """Encode a field of a protocol buffer."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def zigzag(number):
    return number << 1 ^ number >> 63


def series(path, slow_each_minute):
    """Of 1,000 requests a minute, the quick take 0.125 to 0.25 s, and the slow up to 0.5 s."""
    labels = ((b"__name__", b"latency_seconds"), (b"path", path.encode()))
    message = b"".join(field(1, field(1, name) + field(2, value)) for name, value in labels)
    for minute in range(1, MINUTES):
        total, slow = 1000 * minute, slow_each_minute * minute
        buckets = field(11, field(1, zigzag(-2)) + field(2, 2))
        buckets += field(12, varint(zigzag(total - slow)) + varint(zigzag(2 * slow - total)))
        at = field(15, (START + 60 * minute - 10) * 1000)
        message += field(4, field(1, total) + field(3, total * 0.2) + field(6, 0) + buckets + at)
    return field(1, message)


def test_the_share_of_slow_requests_spends_each_groups_budget(program, free_port, tmp_path):
    (folder := tmp_path / "prometheus").mkdir()
    flags = "--enable-feature=native-histograms", "--web.enable-remote-write-receiver"
    native = {"latency": "250ms", "total": {"metric": "latency_seconds"}, "grouping": ["path"]}
    spec = {"target": "99", "window": "1h", "indicator": {"latencyNative": native}}
    document = {"kind": "ServiceLevelObjective", "metadata": {"name": "a"}, "spec": spec}
    (tmp_path / "slo.yaml").write_text(yaml.safe_dump(document))
    with Server(program("prometheus"), folder, free_port(), None, *flags) as server:
        body = series("/quick", 4) + series("/slow", 30)
        snappy = varint(len(body)) + b"\xf4" + struct.pack("<H", len(body) - 1) + body  # a literal
        httpx.post(f"{server.url}/api/v1/write", content=snappy).raise_for_status()
        verdicts = sla.check(tmp_path / "slo.yaml", server.url, at=str(START + 7200)).slos
    assert [each.budget_remaining_ratio for each in verdicts] == pytest.approx([0.6, -2], abs=1e-6)
