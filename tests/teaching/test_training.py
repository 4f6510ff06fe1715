"""`train` on a user's small model: what it reads, what it reports, and bad input."""

import json
import os
import unicodedata
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import streamproc as sp
from streamproc.teaching import taught_classifier
from tests.sinks.helpers import on_small_disk
from tests.support import ROOT
from tests.support.onnx_models import linear_onnx
from tests.support.scenes import cli
from tests.teaching.helpers import best, contents, patch_model, scores, tinted, write_tints, write_video
from tests.teaching.scenes import save

TAUGHT = ROOT / "tests/product/released/bfa96a0/teaching/door.tflite"


@pytest.fixture
def two(folder, rng):
    return write_tints(folder, rng, red=6, blue=6)


@pytest.mark.parametrize(
    "form", [{}, {"dtype": "uint8", "quantization": (1 / 127.5, 128)}, {"channels_first": True}], ids=str
)
def test_any_model_of_the_users_is_a_backbone(form, two, out, rng, tmp_path):
    backbone, before = patch_model(tmp_path / "mine.tflite", **form), contents(two)
    report = sp.train(two, out, backbone)
    assert (report.accuracy, report.backbone, report.confusion) == (1, "mine.tflite", [[6, 0], [0, 6]])
    exported, live = sp.ImageClassifier(out), taught_classifier(two, backbone)
    for tint, label in ("red", "red"), ("blue", "blue"), ("green", None):
        assert best(exported, picture := tinted(tint, rng)) == label
        assert scores(live, picture) == pytest.approx(scores(exported, picture), abs=1e-5)
    assert live.embed(picture) == pytest.approx(sp.ImageClassifier(backbone).embed(picture), abs=0.005)
    assert contents(two) == before


def test_a_backbones_own_normalisation_and_order_move_inside_the_file(two, out, small, rng):
    mine = sp.ImageClassifier(small, preset="imagenet", channels="bgr")
    sp.train(two, out, mine)
    live, exported, picture = taught_classifier(two, mine), sp.ImageClassifier(out), tinted("red", rng)
    assert live.embed(picture) == pytest.approx(mine.embed(picture), abs=0.005)
    assert best(exported, picture) == "red" and exported.preprocess[2] == sp.ops.Normalize(127.5, 127.5)


def test_an_onnx_backbone_runs_live_but_is_not_saved(two, out, rng, tmp_path):
    backbone = linear_onnx(tmp_path / "mine.onnx", np.eye(3))
    assert best(taught_classifier(two, backbone, preset="imagenet"), tinted("red", rng)) == "red"
    with pytest.raises(sp.ModelError, match=r"mine.onnx is not a \.tflite"):
        sp.train(two, out, backbone)


def test_a_backbone_that_cannot_be_one_is_named(two, out):
    with pytest.raises(sp.ArgumentError, match="did you mean 'dinov2-small'"):
        sp.train(two, out, "dinov2-smal")
    with pytest.raises(sp.ModelError, match="gives no embedding"):
        sp.train(two, out, sp.ImageClassifier(lambda picture: [1, 0], labels=["a", "b"]))


def test_a_picture_is_taught_upright_whatever_its_size_and_format(folder, out, small, rng):
    def above(top, bottom, size):
        return np.vstack([tinted(top, rng, size), tinted(bottom, rng, size)])

    exif = Image.Exif()
    exif[0x0112] = 3  # stored upside down
    for name, top, bottom in ("red up", "red", "blue"), ("blue up", "blue", "red"):
        save(folder / name / "tiny.BMP", above(top, bottom, (5, 3)))
        for index in range(3):
            Image.fromarray(above(top, bottom, (901, 333))[::-1, ::-1]).save(
                folder / name / f"{index}.jpg", exif=exif
            )
    assert sp.train(folder, out, small).accuracy == 1
    assert best(sp.ImageClassifier(out), above("red", "blue", (64, 24))) == "red up"


def test_a_video_is_sampled_throughout_without_near_copies_and_counts_once(folder, out, small, rng):
    write_video(folder / "red" / "busy.mp4", [tinted("red", rng) for _ in range(250)])
    write_video(
        folder / "blue" / "still.mp4", [each for _ in range(3) for each in [tinted("blue", rng)] * 70]
    )
    report = sp.train(folder, out, small)
    assert report.counts == (3, 24) and report.accuracy is None and "too few" in report.headline()
    assert best(sp.ImageClassifier(out), tinted("red", rng)) == "red"


def test_near_copies_never_straddle_a_split(folder, out, small, rng):
    """The labels mean nothing, so only a copy of a picture could give its label away."""
    for index in range(40):
        picture = tinted("green", rng)
        for copy in range(3):
            noisy = np.clip(picture + rng.normal(0, 4, picture.shape), 0, 255).astype(np.uint8)
            save(folder / "ab"[index % 2] / f"{copy}-{index}.png", noisy)
    report = sp.train(folder, out, small)
    assert report.separate == len(report.duplicates) == 40 and report.accuracy < 0.75
    assert report.interval[1] - report.interval[0] > 0.25  # that of 40 trials, not 120
    assert ["a/0-0.png", "a/1-0.png", "a/2-0.png"] in report.to_dict()["duplicates"]


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_mislabelled_example_is_named_and_shown_and_names_stay_text(folder, out, small, rng, tmp_path):
    write_tints(folder, rng, {("<script>x", "red"): 30}, blue=30)
    save(folder / "blue" / "<iframe>.png", tinted("red", rng))
    report = sp.train(folder, out, small, html=tmp_path / "report.html")
    assert [(m["file"], m["answer"]) for m in report.to_dict()["mislabelled"]] == [
        ("blue/<iframe>.png", "<script>x")
    ]
    page = Page(tmp_path / "report.html")
    assert "blue/<iframe>.png" in page.text and not page.tags & {"script", "iframe"}
    assert page.links and all(link.startswith("data:image/jpeg;base64,/9j/") for link in page.links)


def test_two_pictures_against_five_hundred(folder, out, small, rng):
    report = sp.train(write_tints(folder, rng, red=2, blue=500), out, small)
    assert report.accuracy is None and "'blue' has 500 examples and 'red' only 2" in report.notes[-1]
    classifier = sp.ImageClassifier(out)
    assert [best(classifier, tinted(tint, rng)) for tint in ("red", "blue") * 5] == ["red", "blue"] * 5


def test_a_class_too_small_to_judge_leaves_the_others_judged(two, out, small, rng):
    report = sp.train(write_tints(two, rng, green=1), out, small)
    assert report.confusion == [[6, 0, 0], [0, 0, 0], [0, 0, 6]] and "'green' has 1" in report.notes[0]


def test_clutter_is_passed_over_and_what_is_left_out_is_named(two, out, small, rng):
    for name in ".DS_Store", "red/._0.png", "red/Thumbs.db", "blue/.DS_Store", "__MACOSX/red/._0.png":
        (two / name).parent.mkdir(parents=True, exist_ok=True)
        (two / name).write_bytes(b"\0\5\26\7")
    assert sp.train(two, out, small).notes == []
    (two / "empty").mkdir()
    (two / "red" / "cut.png").write_bytes((two / "red" / "0.png").read_bytes()[:200])
    (two / "red" / "cut.mp4").write_bytes(b"")
    (two / "red" / "gone.jpg").symlink_to(two / "nowhere")
    (two / "red" / "notes.txt").write_text("hello")
    (two / "blue" / "twin.png").write_bytes((two / "red" / "1.png").read_bytes())
    save(two / "loose.png", tinted("red", rng))
    save(two / "blue" / "by night" / "0.png", tinted("blue", rng))
    report = sp.train(two, out, small)
    assert (report.labels, report.counts, report.accuracy) == (("blue", "red"), (7, 5), 1)
    for words in (
        "'empty'",
        "cut.png",
        "cut.mp4",
        "gone.jpg",
        "notes.txt",
        "loose.png",
        "blue/twin.png, red/1.png",
    ):
        assert sum(words in note for note in report.notes) == 1, words


@pytest.mark.parametrize(
    "names",
    [
        ("0 closed", "1 open"),
        ("2", "10"),
        ("café crème", "日本語"),
        ('"a",b', "{c}"),
        ("labels", "none"),
        ("test", "train"),
    ],
)
def test_class_names_come_back_as_they_are(names, folder, out, small, rng):
    stored = [unicodedata.normalize("NFD", name) for name in names]  # as macOS has them
    sp.train(write_tints(folder, rng, {(stored[0], "red"): 2, (stored[1], "blue"): 2}), out, small)
    for classifier in sp.ImageClassifier(out), taught_classifier(folder, small):
        assert tuple(best(classifier, tinted(tint, rng)) for tint in ("red", "blue")) == names


def test_train_and_test_levels(folder, out, small, rng):
    write_tints(folder / "Train", rng, red=3, blue=4), write_tints(folder / "test", rng, red=1, blue=2)
    assert sp.train(folder, out, small).counts == (4, 3)
    assert sp.evaluate(folder, out).confusion == [[2, 0], [0, 1]]


def damaged_class(folder, rng):
    (write_tints(folder, rng, red=2, blue=1) / "blue" / "0.png").write_bytes(b"not a picture")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder, rng: None, "No such file"),
        (lambda folder, rng: folder.touch(), "Not a directory"),
        (
            lambda folder, rng: save(folder / "a.png", tinted("red", rng)),
            "(?s)no examples.*in no class's subfolder",
        ),
        (lambda folder, rng: write_tints(folder, rng, red=3), "only one class, 'red'"),
        (damaged_class, "(?s)only one class.*0.png: it is damaged"),
        (lambda folder, rng: (folder / "a\nb").mkdir(parents=True), "one line of UTF-8"),
        (lambda folder, rng: (folder / os.fsdecode(b"caf\xe9")).mkdir(parents=True), "one line of UTF-8"),
        (lambda folder, rng: [(folder / str(n)).mkdir(parents=True) for n in range(201)], "limit is 200"),
        (
            lambda folder, rng: (write_tints(folder, rng, red=1) / "red" / "up").symlink_to(folder),
            "lead back up",
        ),
    ],
)
def test_a_folder_that_cannot_be_taught_says_why_and_the_older_model_survives(
    make, message, folder, out, small, rng
):
    make(folder, rng)
    out.write_bytes(older := TAUGHT.read_bytes())
    with pytest.raises(sp.SourceError, match=message):
        sp.train(folder, out, small)
    assert out.read_bytes() == older


def test_an_output_never_replaces_an_input(two, out, small, tmp_path):
    before = contents(two), small.read_bytes()
    os.mkfifo(tmp_path / "pipe")
    for target, html, message in [
        (two / "red" / "0.png", None, "named like a picture"),
        (out, two / "red" / "0.png", "named like a picture"),
        (small, None, "is not a model that streamproc taught"),
        (out, out, "uses that file"),
        (two, None, "it is a folder"),
        (tmp_path / "pipe", None, "not an ordinary file"),
        (tmp_path / "no" / "such.tflite", None, "there is no folder"),
    ]:
        with pytest.raises(sp.StreamprocError, match=message):
            sp.train(two, target, small, html=html)
    assert (contents(two), small.read_bytes()) == before and not out.exists()


def test_an_output_replaces_only_a_file_of_its_own_kind(command, two, small, tmp_path):
    (tmp_path / "notes.yaml").write_text("source: 0  # STREAMPROC_TAUGHT")
    (tmp_path / "index.html").write_text("<!doctype html><p>Mine")
    (tmp_path / "link").symlink_to("notes.yaml")
    (tmp_path / "door.tflite").touch()  # as mktemp leaves it
    patch_model(tmp_path / "theirs.tflite")
    train, evaluate = ["train", two, "--backbone", small], ["eval", two, "--model", "door.tflite"]
    for _ in range(2):
        command(*train, "-o", "door.tflite", "--html", "report.html")
        command(*evaluate, "--html", "report.html")
    before = contents(tmp_path)
    for name in "notes.yaml", "link", "index.html", "theirs.tflite":
        for asked in [*train, "-o"], [*train, "-o", "door.tflite", "--html"], [*evaluate, "--html"]:
            assert f"{name} exists, and is not a" in command(*asked, name, status=2)[1]
    command(*train, "-o", "report.html", status=2)
    command(*train, "-o", "new.tflite", "--html", "door.tflite", status=2)
    command(*evaluate, "--html", "door.tflite", status=2)
    assert contents(tmp_path) == before


def test_a_full_disk_is_named_and_the_older_model_survives(two, small, tmp_path):
    code = f"""
import streamproc as sp, streamproc.teaching.examples as examples, streamproc.teaching.cache as cache
examples.shared_cache = lambda: cache.Cache(disk / "cache")
shutil.copy({str(TAUGHT)!r}, disk / "door.tflite")
with pytest.raises(OSError):
    (disk / "filler").write_bytes(bytes(2 << 20))
with pytest.raises(SinkError, match="door.tflite: the disk is full"):
    sp.train({str(two)!r}, disk / "door.tflite", {str(small)!r})
"""
    kept = on_small_disk(code, tmp_path)
    assert (kept / "door.tflite").read_bytes() == TAUGHT.read_bytes() and not list(kept.glob("*.partial"))


def test_the_commands(two, out, small, rng, tmp_path):
    printed, said = cli("train", two, "-o", out, "--backbone", small)
    assert "Accuracy 100.0% (likely 75% to 100%)" in printed and f"--model {out}" in said
    write_tints(tmp_path / "new", rng, {("red", "blue"): 1, ("blue", "blue"): 3})
    report = json.loads(
        cli("eval", tmp_path / "new", "--model", out, "--json", "--html", tmp_path / "e.html")[0]
    )
    assert (report["accuracy"], report["balanced_accuracy"], report["confusion"]) == (
        0.75,
        0.5,
        [[3, 0], [1, 0]],
    )
    assert len(Page(tmp_path / "e.html").links) == 1


def test_a_file_of_a_newer_format_is_refused(two, out, small):
    sp.train(two, out, small)
    out.write_bytes(out.read_bytes().replace(b'{"version": 1', b'{"version": 2'))
    with pytest.raises(sp.ModelError, match="newer streamproc"):
        sp.ImageClassifier(out)
