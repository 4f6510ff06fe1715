"""The pipeline's statistics, as Prometheus metrics."""

from collections.abc import Callable, Collection, Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamproc.sinks.base import RunContext

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_COUNTERS = {
    "captured": ("frames_captured", "Frames read from the source."),
    "classified": ("frames_classified", "Frames that the model ran on."),
    "reused": ("frames_reused", "Frames that took the last result because nothing had changed."),
    "dropped": ("frames_dropped", "Frames that a newer one replaced before their turn."),
    "undecoded": ("frames_undecoded", "Dropped frames that were never decoded."),
    "reconnects": ("reconnects", "Times that the source came back after being lost."),
}


class Metrics(Collector):
    """Reads the statistics when scraped, so it costs nothing in between."""

    def __init__(self, run: RunContext, served: Callable[[], Collection[str]]) -> None:
        self._run, self._served, self._registry = run, served, CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        total, served = self._run.stats(), self._served()
        streams = {name: stats for name, stats in total.streams.items() if name in served}
        for field, (metric, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"streamproc_{metric}", meaning, labels=["stream"])
            for name, stats in streams.items():
                counter.add_metric([name], getattr(stats, field))
            yield counter
        up = GaugeMetricFamily("streamproc_up", "Whether the source is delivering frames.", labels=["stream"])
        latency = Metric("streamproc_latency_seconds", "From capture to result, since the start.", "summary")
        for name, stats in streams.items():
            up.add_metric([name], stats.online)
            ms, count = stats.latency_ms, stats.classified + stats.reused
            for quantile, value in (("0.5", ms.p50), ("0.95", ms.p95), ("0.99", ms.p99)):
                latency.add_sample(latency.name, {"stream": name, "quantile": quantile}, value / 1000)
            latency.add_sample(f"{latency.name}_sum", {"stream": name}, ms.mean * count / 1000)
            latency.add_sample(f"{latency.name}_count", {"stream": name}, count)
        losses = CounterMetricFamily("streamproc_sink_losses", "Items that sinks missed.", labels=["stream"])
        for name, stats in streams.items():
            losses.add_metric([name], sum(stats.sink_losses.values()))
        yield losses
        delay = GaugeMetricFamily(
            "streamproc_delay_seconds", "How old results are just now.", labels=["stream"]
        )
        for name in streams:
            delay.add_metric([name], self._run.pace(name).latency_ms / 1000)
        yield delay
        teaching = GaugeMetricFamily(
            "streamproc_failing_teach_folders", "Folders that cannot be taught from now.", labels=["stream"]
        )
        for name, stats in streams.items():
            teaching.add_metric([name], len(stats.teach_errors))
        yield teaching
        yield up
        yield latency
        yield GaugeMetricFamily(
            "streamproc_failing_sinks", "Sinks that are failing now.", len(total.sink_errors)
        )
