"""A real Prometheus on loopback, filled with past samples. Tests and benchmarks share it."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx
import numpy as np
import yaml

Samples = tuple[np.ndarray, np.ndarray]


def backfill(promtool: str, folder: Path, series: dict[str, Samples]) -> None:
    """Write series of times and values where a `Server` in the same folder finds them."""
    with (text := folder / "samples").open("w") as stream:
        for name, (times, values) in sorted(series.items()):
            pairs = zip(np.asarray(values).tolist(), np.asarray(times).tolist(), strict=True)
            stream.writelines(f"{name} {value} {at}\n" for value, at in pairs)
        stream.write("# EOF\n")
    command = ("tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=5000h", "--quiet")
    subprocess.run([promtool, *command, text, folder / "data"], check=True)
    text.unlink()


class Server:
    """Runs within `with`, and is killed at its end."""

    def __init__(
        self, binary: str, folder: Path, port: int, config: Any = None, *flags: str
    ) -> None:
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config or {}))
        self.url = f"http://127.0.0.1:{port}"
        self.command = [
            *(binary, f"--config.file={folder}/prometheus.yml"),
            *(f"--storage.tsdb.path={folder}/data", "--storage.tsdb.retention.time=100y"),
            f"--web.listen-address=127.0.0.1:{port}",
            *flags,
        ]

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        for _ in range(900):
            with suppress(httpx.HTTPError):
                if httpx.get(f"{self.url}/-/ready").is_success:
                    return self
            time.sleep(0.1)
        self.__exit__()
        raise TimeoutError("Prometheus did not start")

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def query(self, text: str, at: float | None = None) -> list[dict[str, Any]]:
        """Ask without our own client, for an independent answer."""
        form = {"query": text} | ({"time": at} if at else {})
        return httpx.post(f"{self.url}/api/v1/query", data=form).json()["data"]["result"]
