import pytest

import streamproc as sp
from tests.teaching.helpers import tinted, write_tints, write_video


def test_any_model_is_measured_by_its_top_label(folder, model, rng):
    write_tints(folder, rng, {("Red", "red"): 4, ("blue", "blue"): 2})
    write_tints(folder / "blue", rng, {("really green", "green"): 1, ("really red", "red"): 1})
    report = sp.evaluate(folder, sp.ImageClassifier(model, score_threshold=2))
    assert (report.labels, report.answers) == (("blue", "Red"), ("blue", "Red", "(other)"))
    assert (report.confusion, report.accuracy) == ([[2, 1, 1], [0, 4, 0]], 0.75)
    assert {(m.example.name, m.answer) for m in report.mistakes} == {
        ("blue/really green/0.png", "green"),
        ("blue/really red/0.png", "Red"),
    }


def test_a_mistake_in_a_video_has_its_time(folder, model, rng):
    write_video(folder / "red" / "clip.mp4", [tinted("red", rng)] * 20 + [tinted("blue", rng)] * 20)
    report = sp.evaluate(folder, model)
    assert [str(mistake.example) for mistake in report.mistakes] == ["red/clip.mp4 at 2.0 s"]
    assert report.separate == 1


def test_a_subfolder_that_names_no_label_is_not_passed_over(folder, model, rng):
    write_tints(folder, rng, {("gren", "green"): 1})
    with pytest.raises(sp.SourceError, match="it has 'gren'; the model has 'red', 'green', 'blue'"):
        sp.evaluate(folder, model)
    report = sp.evaluate(write_tints(folder, rng, red=1), model)
    assert report.accuracy == 0.5 and "did you mean 'green'" in report.notes[0]


def test_it_warns_of_pictures_that_were_taught_and_counts_the_unknown(folder, out, small, rng):
    sp.train(write_tints(folder, rng, red=3, blue=3), out, small)
    write_tints(folder / "red", rng, green=2)
    report = sp.evaluate(folder, out)
    assert report.unknown == 0.25 and report.notes == [
        "the model was taught on 6 of these files, so it will do worse on new pictures"
    ]
