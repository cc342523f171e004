"""Prometheus metrics. With several workers they are shared through files, and summed."""

import os
from collections.abc import Iterator
from functools import lru_cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from ..jobs import Jobs

_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_STATUSES = ("queued", "running", "succeeded", "failed", "cancelled")


class Metrics:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs, self._registry = jobs, CollectorRegistry()
        own: CollectorRegistry | None = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            own = None
        self._registry.register(self)
        seconds = Histogram(
            "dldmf_request_seconds",
            "From a request's arrival until its answer was sent",
            ["route", "status"],
            buckets=_SECONDS,
            registry=own,
        )
        self.latency = lru_cache(maxsize=None)(seconds.labels)
        rows = Counter("dldmf_rows", "μ answered, by who answered", ["source"], registry=own)
        self._surrogate_rows, self._solver_rows = rows.labels("surrogate"), rows.labels("solver")
        self.depth = Gauge(
            "dldmf_queue_depth",
            "Solves that are waiting for a thread or running on one",
            ["lane"],
            multiprocess_mode="livesum",
            registry=own,
        )

    def count_rows(self, rows: int, by_solver: int) -> None:
        self._surrogate_rows.inc(rows - by_solver)
        if by_solver:
            self._solver_rows.inc(by_solver)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Jobs are counted in the store, so every worker and replica reports the same."""
        family = GaugeMetricFamily("dldmf_jobs", "Jobs in the store", labels=["status"])
        counts = self._jobs.count()
        for status in _STATUSES:
            family.add_metric([status], counts[status])
        yield family

    def render(self) -> bytes:
        return generate_latest(self._registry)
