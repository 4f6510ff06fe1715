"""A model whose labels are codes: people see and type its display names, and programs get the labels."""

import csv

import numpy as np
import pytest

import streamproc as sp
from tests.models.helpers import Classifier, labels_of
from tests.support.models import LABELS, head, linear_model, metadata
from tests.support.receiver import Receiver
from tests.support.scenes import BLUE, RED, Listener, read_jsonl, solid, write_clip


@pytest.fixture
def birds(tmp_path):
    heads = [head(files=[("codes", LABELS, None), ("en", LABELS, "en")])]
    texts = {"codes": "/m/01\n/m/02\n/m/03", "en": "Robin\nGreenfinch\nBlue tit"}
    described = metadata([0], [255], heads)
    return linear_model(
        tmp_path / "m.tflite", 12 * np.eye(3), ending="SOFTMAX", metadata=described, files=texts
    )


@pytest.fixture
def clip(tmp_path):
    write_clip(tmp_path / "clip.mp4", [RED] * 20 + [BLUE] * 20, size=(64, 48))
    return tmp_path / "clip.mp4"


def test_a_classifiers_options_take_either_name(birds):
    def found(**options):
        return labels_of(Classifier(birds, **options).classify(solid(RED)))

    assert found(allow=["Blue tit", "/m/01"]) == ["/m/01", "/m/03"]
    assert found(deny="Robin", max_results=-1) in (["/m/02", "/m/03"], ["/m/03", "/m/02"])
    assert found(groups={"small": ["Robin", "/m/03"]}) == ["small", "/m/02"]
    for options in {"allow": "robbin"}, {"groups": {"small": "robbin"}}:
        with pytest.raises(sp.ArgumentError, match="did you mean 'Robin'"):
            found(**options)
    assert "/m/03 (Blue tit)" in Classifier(birds).describe()["Labels"][0]["labels"]


def test_your_own_labels_replace_display_names_that_only_repeat_the_models(tmp_path):
    described = metadata([0], [255], [head(files=[("en", LABELS, "en")])])
    path = linear_model(tmp_path / "m.tflite", metadata=described, files={"en": "red\ngreen\nblue"})
    assert Classifier(path, labels=["rot", "grün", "blau"]).display_names == ("", "", "")


def test_alerts_and_file_names(birds, clip, tmp_path):
    with Receiver() as phone, Receiver() as hook:
        text = {"title": "{summary}", "message": "{previous} to {state}", "picture": False}
        sinks = [
            {"notify": {"url": f"json://127.0.0.1:{phone.port}", "when": {"state": "Blue tit"}, **text}},
            {"webhook": {"url": hook.url, "when": {"state": ["Robin", "/m/03"]}, "picture": False}},
            {"snapshots": tmp_path / "stills"},
        ]
        sp.Pipeline({"source": clip, "classifier": birds, "sinks": sinks}).run()
    assert [(each["title"], each["message"]) for each in phone.events] == [
        ("The camera shows “Blue tit”", "Robin to Blue tit")
    ]
    assert [each["state"] for each in hook.events] == ["/m/01", "/m/03"]
    assert {path.name.split(".")[-2] for path in (tmp_path / "stills").rglob("*.jpg")} == {
        "Robin",
        "Blue_tit",
    }


def test_a_misspelt_state_gets_a_display_name_suggested(birds, clip, tmp_path):
    sinks = [{"timeline": {"path": tmp_path / "t.csv", "when": {"state": "bluetit"}}}]
    with pytest.raises(sp.ConfigError, match="did you mean 'Blue tit'"):
        sp.Pipeline({"source": clip, "classifier": birds, "sinks": sinks}).run()


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_terminal_and_the_timeline(birds, clip, command, tmp_path):
    out, err = command("run", clip, "--headless", "--model", birds, "--timeline", "t.csv", "--jsonl", "-")
    assert "s  Robin\n" in err and "Blue tit on " in err and "/m/0" not in err
    assert [(row["label"], row["display_name"]) for row in rows(tmp_path / "t.csv")] == [
        ("/m/01", "Robin"),
        ("/m/03", "Blue tit"),
    ]
    last = read_jsonl(out)[-1]
    assert (last["state"], last["display_name"]) == ("/m/03", "Blue tit")


def test_a_timeline_with_seven_columns_keeps_them(birds, clip, tmp_path):
    old = b"\xef\xbb\xbfstream,region,track,label,start,end,score\r\nmain,,,/m/02,0.250,1.000,0.9000\r\n"
    (path := tmp_path / "t.csv").write_bytes(old)
    sinks = [{"timeline": {"path": path, "append": True}}]
    sp.Pipeline({"source": clip, "classifier": birds, "sinks": sinks}).run()
    assert path.read_bytes().startswith(old)
    assert [(row["label"], len(row)) for row in rows(path)] == [("/m/02", 7), ("/m/01", 7), ("/m/03", 7)]


@pytest.mark.parametrize("follow", [False, lambda frame: [(8, 8, 32, 32)]])
def test_a_state_has_its_name_even_if_no_category_is_reported(birds, clip, follow):
    config = {"source": clip, "classifier": Classifier(birds, score_threshold=2), "follow": follow}
    sp.Pipeline(config, sinks=[heard := Listener()]).run()
    assert not any(result.categories for result in heard.results)
    assert (heard.events[0].state, heard.events[0].display_name) == ("/m/01", "Robin")
