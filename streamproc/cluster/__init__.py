"""A thin adapter to Ray: workers run the ordinary pipeline, and only results travel."""

from collections.abc import Sequence
from importlib.util import find_spec

from streamproc.config.document import Document
from streamproc.errors import ConfigError
from streamproc.runtime.handle import Producer
from streamproc.sinks.base import Output


def cluster_driver(document: Document, address: str, sinks: Sequence[Output]) -> Producer:
    if not find_spec("ray"):
        raise ConfigError("--ray needs Ray: run `pip install ray`, as the `ray` extra does")
    from streamproc.cluster.driver import Driver

    return Driver(document, address, sinks)
