"""Nothing waits for the garbage collector, which may not visit old objects for days."""

import itertools
import weakref

import pytest

import streamproc as sp
from streamproc.graph import OperatorNode
from tests.sinks.alerts.helpers import AT_ONCE
from tests.support.garbage import collector_off, kinds
from tests.support.models import colour_model
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, RED, Collector, camera, until, write_clip

REGIONS = {"fixed": [0, 0, 40, 40], "moving": {"rect": [0, 0, 90, 60], "follow": "motion"}}


@pytest.fixture
def flicker(tmp_path):
    """A live video whose state changes every few frames."""
    clip = write_clip(tmp_path / "flicker.mp4", [RED] * 5 + [BLUE] * 5, size=(96, 64), gop=5)
    return {"uri": str(clip), "loop": True, "realtime": True, "fps": 200}


def parts_of(pipeline, name):
    """Weak references to a running stream and to all that it owns."""
    supervisor = pipeline._supervisor
    stream = supervisor.streams[name]
    outputs = [output for spec, output in supervisor.draft.sinks.items() if spec.stream == name]
    parts = [stream, stream.route, stream.reader.source, stream.plan, *stream.plan.classifiers, *outputs]
    return [weakref.ref(part) for part in parts]


def alive(references):
    return [part for reference in references if (part := reference()) is not None]


def fail_on(height):
    """A pass that adds a step, which fails on every frame of this height."""

    def step(array):
        if len(array) == height:
            raise ValueError("a bad frame")
        return array

    return lambda graph: graph.insert(OperatorNode("fails", step), "source")


@pytest.mark.parametrize("kind", ["plain", "with sinks", "failed"])
def test_a_removed_stream_is_freed_with_its_source_plan_model_and_sinks(model, tmp_path, flicker, kind):
    own_model = colour_model(tmp_path / "own.tflite", ["a", "b", "c"])
    extra = {"source": flicker, "classifier": own_model, "gate": True, "regions": REGIONS}
    if kind == "with sinks":
        files = {"jsonl": "a.jsonl", "events": "b.jsonl", "timeline": "c.csv", "record": "d.mp4"}
        folders = {"history": "history", "clips": "clips", "snapshots": "snapshots"}
        extra["sinks"] = [{key: tmp_path / name} for key, name in (files | folders).items()]
        extra["sinks"].append(
            {"webhook": {"url": f"http://127.0.0.1:{free_port()}/", "when": {"kind": "offline"}}}
        )
    if kind == "failed":
        extra["source"] = write_clip(tmp_path / "bad.mp4", [RED] * 3, size=(96, 80))
    steady, sink = {"steady": {"source": camera(tmp_path, RED)}}, Collector()
    config = {"classifier": model, "streams": steady | {"extra": extra}}
    with collector_off(), sp.Pipeline(config, sinks=[sink], passes=[fail_on(80)]) as pipeline:
        until(
            lambda: (
                any(each.stream == "extra" for each in sink.results)
                or pipeline._supervisor.streams["extra"].route.error
            )
        )
        parts = parts_of(pipeline, "extra")
        pipeline.update({"classifier": model, "streams": steady})
        until(lambda: not alive(parts), 10)


def test_a_replaced_source_plan_model_and_sink_are_freed(model, tmp_path, flicker):
    def config(source, classifier, file):
        own = {"source": source, "regions": REGIONS, "sinks": [{"jsonl": tmp_path / file}]}
        return {"classifier": classifier, "gate": True, "streams": {"a": own}}

    own_model = colour_model(tmp_path / "own.tflite", ["a", "b", "c"])
    with collector_off(), sp.Pipeline(config(flicker, own_model, "old.jsonl")) as pipeline:
        until(lambda: pipeline.stats().classified)
        parts = parts_of(pipeline, "a")[2:]
        pipeline.update(config(camera(tmp_path, RED), model, "new.jsonl"))
        until(lambda: not alive(parts), 10)


def test_running_leaves_no_cycles_even_if_frames_fail(model, tmp_path, flicker):
    calls = itertools.count()

    def sometimes_fails(array):
        if next(calls) % 5 == 0:
            raise ValueError("a bad frame")
        return array

    def wait_for_frames():
        before = pipeline.stats().classified
        until(lambda: pipeline.stats().classified > before + 40)

    sinks = [{"record": tmp_path / "a.mp4"}, {"history": tmp_path / "h"}, {"snapshots": tmp_path / "s"}]
    config = {"source": flicker, "classifier": model, "regions": REGIONS, "state": AT_ONCE, "sinks": sinks}
    passes = [lambda graph: graph.insert(OperatorNode("fails", sometimes_fails), "source")]
    with sp.Pipeline(config, passes=passes) as pipeline:
        wait_for_frames()
        with collector_off() as garbage:
            wait_for_frames()
            assert not kinds(garbage)


def test_a_refused_webhook_leaves_no_cycles(model, flicker, monkeypatch):
    monkeypatch.setattr("streamproc.alerts.outbox.PAUSES", (0.05, 0.05))

    def wait_for_losses():
        before = sum(pipeline.stats().sink_losses.values())
        until(lambda: sum(pipeline.stats().sink_losses.values()) > before + 3)

    hook = {"url": f"http://127.0.0.1:{free_port()}/", "retry_for": 0.01}
    config = {"source": flicker, "classifier": model, "state": AT_ONCE, "sinks": [{"webhook": hook}]}
    with sp.Pipeline(config) as pipeline:
        wait_for_losses()
        with collector_off() as garbage:
            wait_for_losses()
            assert not kinds(garbage)
