"""LiteRT's real GPU accelerator, on SwiftShader: the Vulkan driver for CPUs that comes with Chromium."""

import ctypes.util
import math
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from ai_edge_litert import schema_py_generated as schema
from numpy.testing import assert_allclose

import streamproc as sp
from streamproc.models import backends
from tests.models.helpers import Classifier, patchwork, quantised_net, scores, solid
from tests.models.test_sharing import each_thread_gets_its_own_answer, inputs_in_use_at_once
from tests.support import need
from tests.support.models import Net, linear_model

DRIVER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")


def use_driver(monkeypatch, driver):
    for name in "VK_DRIVER_FILES", "VK_ICD_FILENAMES":
        monkeypatch.setenv(name, str(driver))


@pytest.fixture
def gpu(monkeypatch):
    need(DRIVER.exists() and ctypes.util.find_library("vulkan"), "needs Debian's chromium and libvulkan1")
    use_driver(monkeypatch, DRIVER)


def workers():
    return {child for child in psutil.Process().children() if "gpu_worker" in " ".join(child.cmdline())}


def assert_same_answers(classifier, reference, tolerance=1e-4):
    for frame in patchwork(5):
        for found, expected in zip(*(c.classify(frame).heads for c in (classifier, reference)), strict=True):
            assert_allclose(found.scores, expected.scores, atol=tolerance)


def test_callers_share_one_silent_process_that_ends_with_them(gpu, colours, capfd):
    Classifier(colours)
    capfd.readouterr()  # LiteRT writes a line when a process starts its first interpreter
    before = workers()
    first, second = Classifier(colours, device="gpu"), sp.ImageClassifier(colours, device="GPU", deny=["red"])
    (worker,) = workers() - before
    assert first.runs_on.startswith("GPU (SwiftShader")
    assert "fell back" not in first.runs_on
    assert_same_answers(first, Classifier(colours))
    assert each_thread_gets_its_own_answer(first, 60)
    assert len(inputs_in_use_at_once([first, second])) == 2
    del first, second
    assert not worker.is_running()
    assert capfd.readouterr() == ("", "")


def test_frames_are_filled_while_the_device_is_busy_and_a_dead_process_is_replaced(
    gpu, colours, monkeypatch, caplog
):
    before, filled = workers(), threading.Semaphore(0)
    classifier = Classifier(colours, device="gpu")
    classifier.reserve(2)
    (worker,) = workers() - before
    os.kill(worker.pid, signal.SIGSTOP)

    def fill(channel, tensor):
        tensor[:] = np.eye(3)[channel]
        filled.release()

    with ThreadPoolExecutor(2) as threads:
        try:
            calls = []
            for channel in 1, 2:
                calls.append(threads.submit(classifier.infer, partial(fill, channel)))
                assert filled.acquire(timeout=60)
            assert not any(call.done() for call in calls)
        finally:
            worker.kill()
    assert [call.result().categories[0].label for call in calls] == ["green", "blue"]
    assert caplog.text.count("the driver stopped; starting the GPU's process again") == 1
    (replacement,) = workers() - before
    assert not worker.is_running()

    replacement.kill()  # and now the driver is gone, until it comes back
    use_driver(monkeypatch, colours.with_name("none.json"))
    for _ in range(3):
        with pytest.raises(sp.ModelError, match="no GPU was found"):
            classifier.classify(solid(255, 0, 0))
    assert caplog.text.count("starting the GPU's process again") == 2
    use_driver(monkeypatch, DRIVER)
    monkeypatch.setattr("streamproc.models.litert.gpu.time", SimpleNamespace(monotonic=lambda: math.inf))
    assert scores(classifier, solid(255, 0, 0))[0] > 0.999


def test_heads_channels_first_and_an_open_batch(gpu, path):
    linear_model(path, np.eye(3), np.arange(15).reshape(5, 3) / 9, shape=(-1, 3, 6, 10), axes=(2, 3))
    assert_same_answers(Classifier(path, device="gpu"), Classifier(path))


def test_operators_that_fall_back_are_named(gpu, path):
    net = Net()
    picture = net.tensor((1, 4, 4, 3))
    x = net.op("AVERAGE_POOL_2D", [picture], (1, 1, 1, 3), schema.Pool2DOptionsT(1, 4, 4, 4, 4))
    net.save(path, [picture], [net.op("SQUEEZE", [x], (1, 3), schema.SqueezeOptionsT([1, 2]))])
    classifier = Classifier(path, device="gpu")
    assert classifier.runs_on.endswith("1 of 2 operators fell back to the CPU, because of SQUEEZE")
    assert_same_answers(classifier, Classifier(path))


def test_a_quantised_model_needs_leave_to_move_its_scores(gpu, path):
    with pytest.raises(sp.ModelError, match=r"it is quantised.*set optimize"):
        Classifier(quantised_net(path), device="gpu")
    assert_same_answers(Classifier(path, device="gpu", optimize=True), Classifier(path), 0.04)


@pytest.mark.parametrize(("times", "device"), [((0.002, 0.001), "GPU"), ((0.001, 0.002), "CPU")])
def test_auto_takes_the_faster(gpu, colours, monkeypatch, times, device):
    monkeypatch.setattr(backends, "time_pools", lambda pools: times)  # stands in for the clock
    before = workers()
    classifier = Classifier(colours, device="auto")
    assert classifier.runs_on.startswith(device)
    assert len(workers() - before) == (device == "GPU")
    assert scores(classifier, solid(255, 0, 0))[0] > 0.999


def test_with_no_gpu(colours, monkeypatch, tmp_path, capfd):
    need(os.uname().sysname == "Linux", "only Vulkan's drivers can be hidden")
    use_driver(monkeypatch, tmp_path / "none.json")
    with pytest.raises(sp.ModelError, match=r"no GPU was found.*Vulkan"):
        Classifier(colours, device="gpu")
    classifier = Classifier(colours, device="auto")
    assert classifier.runs_on.startswith("CPU, 1 thread (auto: no GPU was found")
    assert scores(classifier, solid(255, 0, 0))[0] > 0.999
    assert capfd.readouterr() == ("", "")
