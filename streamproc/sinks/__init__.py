"""Results, events and pictures out. `base.py` is the contract, and `registry.py` lists the built-in sinks."""

from streamproc.events import Event, Evidence, Latency, Pace, Picture, Result, Rgb, Stats
from streamproc.sinks.base import Output, PipelineView, Sink, StreamInfo

__all__ = [
    "Event",
    "Evidence",
    "Latency",
    "Output",
    "Pace",
    "Picture",
    "PipelineView",
    "Result",
    "Rgb",
    "Sink",
    "Stats",
    "StreamInfo",
]
