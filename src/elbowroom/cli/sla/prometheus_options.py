"""The options that say how to read Prometheus, which `watch` and `check` share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter


@Parameter(name="*", group="Reading Prometheus")
@dataclass(frozen=True)
class PrometheusOptions:
    """The parameters that `sla.watch` and `sla.check` have in common."""

    step: str = "60s"
    """The time between samples, and between polls; at least the scrape interval."""
    state: Path | None = None
    """The file that keeps the samples. By default `watch` has one in the user's state folder, and
    `check` keeps none."""
    mode: str | None = None
    """The mode that is running; by default the first."""
    mode_query: str | None = None
    """PromQL whose series name the running mode in the label `mode`, and the SLO in `service`."""
    period_start: str | None = None
    """When any one period starts, if the contract does not say."""
    tenant: str | None = None
    """The tenant of Mimir or Cortex, which is sent as X-Scope-OrgID."""
    ca_file: Path | None = None
    """The certificate of the CA that signed the server's."""

    def keys(self) -> dict[str, Any]:
        """Return them as the library's parameters."""
        return asdict(self)


NO_PROMETHEUS_OPTIONS = PrometheusOptions()
