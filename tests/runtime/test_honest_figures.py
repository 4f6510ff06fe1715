"""Counts, summaries and frame-rate tests say what really happened."""

import time

import numpy as np
import pytest

import streamproc as sp
from tests.support.scenes import RED, camera, solid, write_clip


def slow(picture):
    time.sleep(0.3)
    return np.float32([0.9, 0.1])


@pytest.mark.parametrize(
    ("keys", "target", "cause"),
    [
        ({"gate": True}, {"min_fps": 30}, "fps.* below the minimum of 30"),
        ({"gate": True}, {"max_latency_ms": 200}, "above the maximum"),
        ({"follow": "motion"}, {"min_fps": 10}, "no frame was classified, since nothing moved"),
    ],
)
def test_a_slow_model_fails_bench_though_the_scene_is_still(tmp_path, keys, target, cause):
    classifier = {"model": slow, "size": (8, 8), "labels": ["a", "b"]}
    config = {"source": camera(tmp_path, RED, fps=100), "classifier": classifier, **keys}
    with pytest.raises(sp.TargetMissed, match=cause):
        sp.bench(config, seconds=1, **target)


def test_the_models_own_time_is_held_to_the_target(tmp_path):
    classifier = {"model": slow, "size": (8, 8), "labels": ["a", "b"]}
    config = {"classifier": classifier, "gate": {"max_age": 1000}}
    with pytest.raises(sp.TargetMissed, match=r"the model takes \d+\.\d ms, so while the scene changes"):
        sp.bench(config, source=[solid(RED)] * 1000, min_fps=30)


def test_a_detectors_work_counts_as_classified(model):
    config = {"classifier": model, "follow": {"detector": lambda frame: []}}
    stats = sp.Pipeline(config, source=[solid(RED)] * 10).run()
    assert (stats.classified, stats.reused) == (10, 0)
    stats = sp.Pipeline(config | {"follow": "motion"}, source=[solid(RED)] * 10).run()
    assert (stats.classified, stats.reused) == (0, 10) and "inference" not in stats.stages_ms


def test_the_summary_lists_every_region(command, model, tmp_path):
    write_clip(tmp_path / "a.mp4", [RED] * 2)
    regions = "".join(f"  bay{n}: [{n}, 0, 32, 32]\n" for n in range(22))
    (tmp_path / "p.yaml").write_text(f"source: a.mp4\nsinks: []\nregions:\n{regions}")
    _, err = command("run", "p.yaml", "--model", model)
    assert [f"bay{n}: red on 2 frames" in err for n in range(22)] == [True] * 22


@pytest.mark.parametrize(("key", "value"), [("regions", [0, 0, 8, 8]), ("streams", "demo")])
def test_two_spellings_of_one_name_are_an_error(key, value):
    with pytest.raises(sp.ConfigError, match=f"{key}: 'café' is given twice"):
        sp.Pipeline({"source": "demo", key: {"caf\u00e9": value, "cafe\u0301": value}})
