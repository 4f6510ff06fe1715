"""What is planned is what runs: users' steps and passes, and the size that regions are written for."""

import itertools

import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from streamproc.graph import ModelNode, Node, OperatorNode, OutputNode
from tests.support.models import colour_model
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, GREEN, RED, Listener, Viewer, camera, solid, stripes, top, until, yuv


class Call(Node):
    def __init__(self, name, function):
        super().__init__(name)
        self.function = function

    def configure_output(self, source):
        return "anything"

    def run(self, value):
        return self.function(value)


@pytest.mark.parametrize("step", [np.fliplr, sp.ops.Flip("horizontal")])
def test_the_gate_sees_a_change_wherever_a_step_takes_the_pixels_from(model, step):
    frames = [yuv(stripes(GREEN, RED))] * 3 + [yuv(stripes(GREEN, (20, 20, 120)))] * 3
    config = {"classifier": model, "preprocess": [step], "regions": {"left": [0, 0, 48, 64]}, "gate": True}
    results = [(top(result), result.reused) for result in sp.Pipeline(config, source=frames)]
    assert results == [(label, n > 0) for label in ("red", "blue") for n in range(3)]


def test_a_model_that_a_pass_puts_in_gives_the_state_its_labels(model, tmp_path):
    other = sp.ImageClassifier(colour_model(tmp_path / "other.tflite", ["hot", "mild", "cold", "none"]))
    swap = lambda graph: graph.replace(ModelNode("classifier", other))  # noqa: E731
    pipeline = sp.Pipeline({"classifier": model}, source=[solid(BLUE)] * 20, passes=[swap])
    assert "other.tflite" in pipeline.explain() and list(pipeline)[-1].state == "cold"


def test_a_node_in_the_models_place_must_give_a_classification(model):
    def run(function):
        swap = lambda graph: graph.replace(Call("classifier", function))  # noqa: E731
        return list(sp.Pipeline({"classifier": model}, source=[solid(RED)] * 20, passes=[swap]))

    classifier = sp.ImageClassifier(model, labels=list("xyz"))
    assert run(lambda tensor: classifier.classify(solid(BLUE)))[-1].state == "z"
    with pytest.raises(sp.ArgumentError, match="needs a Classification, not ndarray"):
        run(lambda tensor: np.zeros(3))


def test_an_output_that_a_pass_adds_runs(model):
    seen = []

    def add(graph):
        graph.add(OutputNode("level"), graph.add(Call("meter", seen.append), "source"))

    pipeline = sp.Pipeline({"classifier": model}, source=[solid(RED)] * 7, passes=[add])
    assert "meter" in pipeline.explain() and pipeline.run().classified == len(seen) == 7


@pytest.mark.parametrize("live", [False, True])
def test_a_step_with_state_runs_once_a_frame_and_every_sink_sees_that_run(model, tmp_path, live):
    calls, viewer = itertools.count(), Viewer()

    def step(rgb):
        rgb[:] = (RED, GREEN, BLUE)[next(calls) % 3]
        return rgb

    sinks = [{"save_input": tmp_path / "seen.png"}, {"snapshots": {"folder": tmp_path, "uncertain": [0, 1]}}]
    config = {"source": camera(tmp_path, RED) | {"realtime": live}, "classifier": model, "preprocess": [step]}
    config |= {"sinks": sinks, "frames": 20, "queue": {"size": 32}}
    sp.Pipeline(config, sinks=[viewer]).run()
    assert next(calls) == len(viewer.results) == 20
    labels = [("red", "green", "blue").index(top(result)) for result in viewer.results]
    assert all(picture.rgb[-1, -1].argmax() == labels[picture.frame] for picture in viewer.pictures)
    assert np.asarray(Image.open(tmp_path / "seen.png"))[0, 0].argmax() == labels[0]


@pytest.mark.parametrize("sizes", [[(1920, 1080)], [(640, 360), (1920, 1080)], [(704, 576), (320, 180)]])
def test_regions_and_crops_mean_the_same_at_any_size(model, sizes):
    config = {
        "classifier": model,
        "reference_size": "1920x1080",
        "preprocess": [{"crop": [480, 0, 1440, 1080]}],
        "regions": {"a": [0, 0, 480, 1080], "b": [960, 540, 480, 540]},
    }
    scenes = [stripes(RED, GREEN, RED, BLUE, size=size) for size in sizes]
    frames = [*map(yuv, scenes), yuv(np.ascontiguousarray(np.rot90(scenes[0])), orientation=6)]
    results = list(sp.Pipeline(config, source=frames))
    assert list(map(top, results)) == ["green", "blue"] * len(frames)
    assert all(result.categories[0].score > 0.99 for result in results)


def test_a_region_outside_the_reference_size_is_refused_even_while_the_camera_is_down(model):
    config = {"classifier": model, "reference_size": [640, 360], "regions": {"door": [600, 0, 100, 100]}}
    with pytest.raises(sp.ConfigError, match=r"regions\[door\].*640x360"):
        sp.Pipeline(config, source=[solid(RED, (1920, 1080))]).run()
    with pytest.raises(sp.ConfigError, match=r"regions\[door\].*640x360"):
        sp.Pipeline(config | {"source": f"rtsp://127.0.0.1:{free_port()}/cam"}).run()


def test_a_live_stream_outlasts_a_size_that_cannot_be_planned(model, tmp_path):
    class Wide(sp.ops.Operator):
        def apply(self, array):
            return array

        def output(self, source):
            if source.size[0] < 50:
                raise ValueError("too narrow")
            return source

    for number, width in enumerate([96, 32]):
        source = camera(tmp_path, RED, name=str(number), size=(width, 64)) | {"uri": tmp_path}
    add = lambda graph: graph.insert(OperatorNode("wide", Wide()), "source")  # noqa: E731
    with sp.Pipeline({"source": source, "classifier": model}, sinks=[sink := Listener()], passes=[add]):
        until(lambda: len(sink.results) > 3)
    assert {result.frame % 2 for result in sink.results} == {0}
