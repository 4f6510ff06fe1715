"""Results, events and pictures out. `base.py` is the contract, and `registry.py` lists the built-in sinks."""

from typing import TYPE_CHECKING

from streamproc.exports import on_first_use

if TYPE_CHECKING:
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

if not TYPE_CHECKING:  # so that reading a history does not import NumPy and the kernels
    _HOMES = dict.fromkeys(__all__, "streamproc.events")
    _HOMES |= dict.fromkeys(["Output", "PipelineView", "Sink", "StreamInfo"], "streamproc.sinks.base")
    __getattr__ = on_first_use(__name__, _HOMES)
