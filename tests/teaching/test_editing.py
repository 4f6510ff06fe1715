"""Changing a folder of examples, and asking about the classifier that runs on it."""

import os
import random
import unicodedata
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest

import streamproc as sp
from streamproc.errors import ArgumentError, SinkError
from streamproc.images import still
from streamproc.teaching import taught_classifier
from streamproc.teaching.editing import FolderEditor, example_id
from streamproc.teaching.live import lesson_of
from streamproc.teaching.names import capture_stem, class_name
from streamproc.teaching.review import Review
from tests.teaching.helpers import scores, tinted, write_tints, write_video
from tests.teaching.scenes import save

NOON = 1798200000.0


def tree(folder):
    """Every class and example, as another program would find them."""
    paths = [path for path in folder.rglob("*") if ".deleted" not in path.parts]
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def ids(folder, *names):
    return [example_id(folder / name) for name in names]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *[(name, "cannot have") for name in ("../up", "a/b", "a\\b", "/etc", "C:", "what?")],
        *[(name, "cannot have") for name in ("<b>", 'a"', "a|b", "*")],
        *[(name, "with a dot") for name in (".", "..", ".hidden", ".deleted", "etc.", "etc. ")],
        *[(name, "special meaning") for name in ("CON", "nul.txt", "aux .x", "com1", "LPT³", "@eaDir")],
        *[(name, "one line") for name in ("a\nb", "a\0", "a\u2028b", "\udc80")],
        *[(name, "give the class a name") for name in ("", "  ", "\u200b")],
        *[(name, "already a class") for name in ("CAFÉ", "cafe\u0301", "\uff43afé", "ca\u200bfé", "STRASSE")],
        ("x" * 81, "at most 80"),
        ("🐦" * 70, "255 bytes"),
        ("Unknown", "fits no class"),
    ],
)  # fmt: skip
def test_a_bad_name_is_refused_everywhere(folder, name, words):
    editor = FolderEditor(folder)
    for label in "café", "straße", "other":
        editor.add(label, label.encode(), "one")
    before = tree(folder.parent)
    for change in (
        lambda: editor.add_class(name),
        lambda: editor.rename_class("other", name),
        lambda: editor.add(name, b"new", "two"),
        lambda: editor.move(ids(folder, "other/one.jpg"), name),
    ):
        with pytest.raises(ArgumentError, match=words):
            change()
    assert tree(folder.parent) == before


def test_any_name_that_is_taken_is_one_folder_and_its_own_label(folder):
    pieces, rng, editor = (
        [*"aA.é\u0301 /\\:~1ß鳥\u200d'&%#", "..", "con", "🐦"],
        random.Random(5),
        FolderEditor(folder),
    )
    taken = []
    for _ in range(300):
        typed = "".join(rng.choices(pieces, k=rng.randint(1, 4)))
        try:
            editor.add_class(typed)
        except ArgumentError:
            continue
        taken.append(class_name(typed, []))
    assert len(taken) > 50 and sorted(editor.listing().files) == sorted(taken) == sorted(tree(folder))
    assert len({unicodedata.normalize("NFD", name).casefold() for name in taken}) == len(taken)
    assert all(PureWindowsPath(name).parts == (name,) for name in taken)


def test_random_changes_are_all_undone(folder):
    rng, editor = random.Random(3), FolderEditor(folder)
    for label in "ab":
        for stem in "123":
            editor.add(label, (label + stem).encode(), stem)
    states, tokens = [], []
    while len(tokens) < 80:
        listing, before = editor.listing(), tree(folder)
        files = [example_id(file) for each in listing.files.values() for file in each]
        some, (label, other) = rng.sample(files, min(2, len(files))), rng.choices("abcAB", k=2)
        change, *arguments = rng.choice(
            [(editor.add, label, rng.randbytes(8), rng.choice("123"))] * 4
            + [(editor.move, some, label), (editor.delete, some), (editor.add_class, label)]
            + [(editor.rename_class, label, other), (editor.delete_class, label)]
        )
        try:
            tokens.append(change(*arguments))
            states.append(before)
        except ArgumentError:
            assert tree(folder) == before
    while tokens:
        editor.undo([tokens.pop()])
        assert tree(folder) == states.pop()


def test_undo_never_overwrites_or_makes_a_twin(folder):
    editor = FolderEditor(folder)
    editor.add("open", b"first", "1")
    deleted = editor.delete(ids(folder, "open/1.jpg"))
    editor.add("open", b"second", "1")
    renamed = editor.rename_class("open", "Open")
    with pytest.raises(ArgumentError, match="already a class called 'Open'"):
        editor.undo([deleted])
    editor.undo([deleted, renamed])
    assert tree(folder) == {"open": False, "open/1.jpg": b"second", "open/1-2.jpg": b"first"}
    with pytest.raises(ArgumentError, match="no longer be undone"):
        editor.undo([deleted])


def test_a_picture_is_in_one_class_only_and_never_leaves_it_unasked(folder):
    editor = FolderEditor(folder)
    for _ in range(2):
        editor.add("open", b"same", "1")
    for jpeg, original in (b"same", None), (b"encoded again", b"same"):
        with pytest.raises(ArgumentError, match="'open' already has that picture"):
            editor.add("shut", jpeg, "1", original)
    assert tree(folder) == {"open": False, "open/1.jpg": b"same"}


def test_a_change_that_fails_half_way_changes_nothing(folder, monkeypatch):
    editor, rename = FolderEditor(folder), Path.rename
    for stem in "12":
        editor.add("open", stem.encode(), stem)
    before, both = tree(folder), ids(folder, "open/1.jpg", "open/2.jpg")
    with pytest.raises(ArgumentError, match="just been moved"):
        editor.delete([*both, "../open/1.jpg"])

    def full_at_the_second(old, new):
        if old.name == "2.jpg":
            raise OSError(28, os.strerror(28))
        return rename(old, new)

    monkeypatch.setattr(Path, "rename", full_at_the_second)
    with pytest.raises(SinkError, match="the disk is full"):
        editor.move(both, "shut")
    assert tree(folder) == before


def test_deleted_examples_are_kept_for_a_week(folder):
    editor = FolderEditor(folder / "train")
    editor.add("open", b"new", "1")
    for name in "20200101T000000.000Z", "mine":
        (folder / "train" / ".deleted" / name).mkdir(parents=True)
    FolderEditor(folder).delete(ids(folder, "train/open/1.jpg"))  # the classes are one level down
    today, mine = sorted((folder / "train" / ".deleted").iterdir())
    assert mine.name == "mine" and (today / "open" / "1.jpg").read_bytes() == b"new"


def test_a_run_of_captures_counts_once_however_its_pictures_differ(folder, small, rng):
    editor = FolderEditor(folder)

    def hold(start):
        for tint in "red", "blue":
            for step in range(6):
                editor.add(tint, still(tinted(tint, rng)), capture_stem(NOON + start + step))
        return Review(lesson_of(taught_classifier(folder, small)))

    review = hold(0)
    assert review.report.accuracy is None and review.separate == {"blue": 1, "red": 1}
    hold(60)
    report = hold(120).report
    assert (report.accuracy, report.separate, report.counts) == (1, 6, (18, 18)) and report.interval[0] < 0.7


def test_a_review_agrees_with_train(folder, small, rng, out):
    write_tints(folder, rng, red=6, blue=6)
    save(folder / "blue" / "stray.png", tinted("red", rng))
    write_video(folder / "green" / "film.mp4", film := [tinted("green", rng) for _ in range(4)])
    review = Review(lesson_of(classifier := taught_classifier(folder, small)))
    assert review.report.to_dict() == sp.train(folder, None, small).to_dict()
    assert [mistake.example.name for mistake in review.report.mislabelled] == ["blue/stray.png"]
    (first, label), *others = review.nearest(film[2], 3)
    assert (str(first), label) == ("green/film.mp4 at 0.2 s", "green")
    assert len(others) == 2 and "green" not in dict(others).values()
    out.write_bytes(review.model_file())
    assert np.allclose(scores(sp.ImageClassifier(out), film[0]), scores(classifier, film[0]), atol=1e-5)
