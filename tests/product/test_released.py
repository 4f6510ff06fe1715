"""The sample pipelines of each release, byte for byte as they were, still run and give the same fields."""

import shutil
from pathlib import Path

import pytest
from skimage import data

import streamproc as sp
from tests.support import ROOT
from tests.support.scenes import read_jsonl

RELEASED = Path(__file__).with_name("released")
FIELDS = "stream source region frame time timestamp latency_ms reused state categories state_score".split()  # noqa: SIM905
LABELS = {
    "phone-dump.yaml": {"red", "green", "blue"},
    "teachable-machine.yaml": {"red"},
    "regions.yaml": {"Egyptian cat", "red"},
    "fleet.yaml": {"Egyptian cat"},
    "webcam.yaml": {"espresso"},
}


@pytest.mark.parametrize("file", sorted(RELEASED.glob("*/*.yaml")), ids=lambda f: f"{f.parent.name}-{f.stem}")
def test_a_released_pipeline_runs_unchanged(file, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    shutil.copytree(ROOT / "configs/samples", tmp_path / "samples")
    camera = [sp.Frame.from_array(data.coffee())] if file.name == "webcam.yaml" else None
    wanted, labels = LABELS.get(file.name, set()), set()
    with sp.Pipeline.from_yaml(shutil.copy(file, tmp_path), source=camera) as pipeline:
        for result in pipeline:
            labels.add(result.categories[0].label)
            if labels >= wanted:
                break
    assert labels and labels >= wanted


def test_a_jsonl_line_has_the_released_fields(model, tmp_path):
    config = {"classifier": model, "sinks": [{"jsonl": tmp_path / "out.jsonl"}]}
    sp.Pipeline(config, source=[sp.Frame.from_array(data.coffee())]).run()
    (line,) = read_jsonl((tmp_path / "out.jsonl").read_text())
    assert list(line)[: len(FIELDS)] == FIELDS
    assert list(line["categories"][0]) == ["label", "display_name", "score", "index"]
