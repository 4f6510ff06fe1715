"""From a checked configuration to what the runtime runs."""

import importlib
import logging
import os
from collections.abc import Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from streamproc import ops
from streamproc.config import schema
from streamproc.config.checking import check
from streamproc.config.classifier_schema import Classifier
from streamproc.config.document import Document
from streamproc.config.sink_schema import SinkItem
from streamproc.errors import ConfigError
from streamproc.frames import Frame
from streamproc.graph.blueprint import Blueprint, Region
from streamproc.graph.passes import PASSES, Pass
from streamproc.ops.base import as_operator
from streamproc.runtime.gate import GateRules
from streamproc.runtime.local import LocalEngine
from streamproc.runtime.spec import StreamSpec
from streamproc.runtime.state import StateRules
from streamproc.sinks.base import Output
from streamproc.sources import IterableSource, Source, SourceOptions, make_source
from streamproc.sources.locations import url_scheme

log = logging.getLogger(__name__)

_SINKS = {  # each is imported only when it is used
    "window": ("window", "WindowSink"),
    "jsonl": ("jsonl", "JsonlSink"),
    "record": ("record", "RecordSink"),
    "web": ("web", "WebSink"),
    "mqtt": ("mqtt", "MqttSink"),
    "snapshots": ("snapshots", "SnapshotSink"),
    "save_input": ("snapshots", "ModelInputSink"),
}


def stream_specs(
    config: schema.Config,
    *,
    frames: Iterable[Frame] | None = None,
    outputs: Sequence[Output] = (),
    passes: Sequence[Pass] = (),
    file: Path | None = None,
    among_others: bool = False,  # other streams run elsewhere
) -> list[StreamSpec]:
    """`frames` replace the source, `outputs` serve every stream, and `passes` run before our own."""
    streams = config.each_stream()
    if frames is not None and len(streams) > 1:
        raise ConfigError("source= feeds one stream, but the configuration has several")
    if sum(stream.source.uri == "-" for stream in streams.values()) > 1:
        raise ConfigError("only one stream can read stdin")
    shared = (*make_outputs(config.sinks), *outputs)
    specs = []
    for name, stream in streams.items():
        options = stream.source.options()
        state, gate = stream.state, stream.gate
        exit = min(StateRules.exit, state.enter) if state.exit is None else state.exit
        specs.append(
            StreamSpec(
                name=name,
                source=_source(options, frames, among_others=among_others or len(streams) > 1),
                options=options if frames is None else None,
                regions=tuple(stream.regions) or (None,),
                blueprint=cache(partial(_blueprint, stream, (*passes, *PASSES))),
                outputs=(*shared, *make_outputs(stream.sinks)),
                policy=stream.queue.policy,
                queue_size=stream.queue.size,
                state=StateRules(state.enter, exit, state.hold, state.smoothing) if state.enabled else None,
                gate=GateRules(gate.max_age, gate.threshold) if gate.enabled else None,
                max_fps=stream.max_fps,
                frames=config.frames,
                font=stream.overlay.font,
                reads=(*files_read(stream), *filter(None, [file])),
            )
        )
    return specs


def local_engine(
    document: Document,
    frames: Iterable[Frame] | None = None,
    outputs: Sequence[Output] = (),
    passes: Iterable[Pass] = (),
) -> LocalEngine:
    config = check(document, has_source=frames is not None)
    specs = stream_specs(config, frames=frames, outputs=outputs, passes=[*passes], file=document.file)
    return LocalEngine(specs, config.seconds)


def _source(options: SourceOptions, frames: Iterable[Frame] | None, *, among_others: bool) -> Source:
    if frames is not None:
        return IterableSource(frames, options)
    source = make_source(options)
    # Alone, a missing camera ends the run, and whatever started it can try again. Here the run would go on.
    source.patient = among_others and not url_scheme(options.uri)
    return source


def make_outputs(items: Iterable[SinkItem]) -> list[Output]:
    outputs = []
    for item in items:
        module_name, class_name = _SINKS[item.kind]
        module = importlib.import_module(f"streamproc.sinks.{module_name}")
        if item.kind == "window" and not module.has_display():
            log.info("There is no display, so running headless")
        else:
            outputs.append(getattr(module, class_name)(**dict(item.settings)))
    return outputs


def classifiers(stream: schema.Stream) -> dict[str | None, Classifier]:
    """The complete settings of each region's classifier."""
    if not stream.regions:
        return {None: stream.classifier}
    return {name: part.classifier.for_region_of(stream.classifier) for name, part in stream.regions.items()}


def files_read(stream: schema.Stream) -> list[Path]:
    named = [
        value for settings in classifiers(stream).values() for value in (settings.model, settings.labels)
    ]
    return [Path(value) for value in (*named, stream.overlay.font) if isinstance(value, os.PathLike)]


def _blueprint(stream: schema.Stream, passes: tuple[Pass, ...]) -> Blueprint:
    regions = {}
    for name, settings in classifiers(stream).items():
        classifier = settings.build(threads=1)
        regions[name] = Region(None if name is None else stream.regions[name].rect, classifier)
    return Blueprint(tuple(map(_operator, stream.preprocess)), regions, passes)


def _operator(step: Any) -> ops.Operator:
    if not isinstance(step, schema.Step):
        return as_operator(step)
    value = step.settings
    match step.kind:
        case "crop":
            return ops.Crop(value)
        case "rotate":
            return ops.Rot90(-value // 90)
        case "flip":
            return ops.Flip(value)
        case "resize":
            return ops.Resize(value.size, value.fit, value.filter)
    return ops.Grayscale()
