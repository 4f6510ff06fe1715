"""A subject's label rests on all the model's answers about it."""

from itertools import chain, groupby, repeat

import pytest

from tests.support.scenes import RED, stripes, yuv


@pytest.fixture
def visit(follow):
    """Follows a still subject, which gets these scores for cat and dog in turn. The last pair repeats."""

    def run(*answers, seconds=20, arrives=1):
        script = chain(answers, repeat(answers[-1]))
        frames = (yuv(stripes(RED, size=(64, 48)), timestamp=n / 10) for n in range(round(seconds * 10)))

        def model(picture):
            return next(script) if picture.any() else (0.0, 0.0)  # it is warmed up on zeros

        classifier = {
            "model": model,
            "size": (8, 8),
            "labels": ["cat", "dog"],
            "preset": "imagenet",
            "activation": "none",
        }
        return follow(
            frames, lambda frame: [(10, 10, 30, 30)] * (frame.timestamp >= arrives), classifier=classifier
        )

    return run


def states(heard):
    return [state for state, _ in groupby(result.state for result in heard.results if result.track)]


LOW, NARROW, CAT, DOG = (0.42, 0.1), (0.53, 0.1), (0.9, 0.05), (0.05, 0.9)


@pytest.mark.parametrize("place", range(4))
def test_one_score_just_over_the_threshold_names_nothing(visit, place):
    heard = visit(*[LOW] * place, NARROW, LOW)
    assert states(heard) == [None] and [event.state for event in heard.events] == [None, None]


def test_a_narrow_first_answer_counts_once_it_is_repeated(visit):
    heard = visit(NARROW)
    assert [event.state for event in heard.events] == ["cat", "cat"]
    assert next(result.time for result in heard.results if result.state) == pytest.approx(1.4)


def test_a_photo_needs_no_second_answer(visit):
    assert states(visit(NARROW, seconds=0.1, arrives=0)) == ["cat"]


@pytest.mark.parametrize("odd", [(0.3, 0.6), (0.02, 0.02), DOG])
def test_one_odd_answer_does_not_change_a_label(visit, odd):
    assert states(visit(CAT, CAT, CAT, odd, CAT)) == ["cat"]


@pytest.mark.parametrize("wrong", [1, 2, 8])
def test_a_wrong_label_is_corrected_within_seconds_however_long_it_stood(visit, wrong):
    heard = visit(*[CAT] * wrong, DOG, seconds=200 if wrong > 2 else 20)
    first_seen = next(each.time for each in heard.results if each.track and each.categories[0].label == "dog")
    named = next(each.time for each in heard.results if each.state == "dog")
    assert states(heard) == ["cat", "dog"] and named - first_seen < 3


def test_poor_views_do_not_drown_good_ones(visit):
    heard = visit(*[(0.05, 0.05)] * 6, CAT)
    looks = [result for result in heard.results if result.track and not result.reused]
    named = next(result.time for result in heard.results if result.state == "cat")
    assert 0 < named - looks[6].time < 1.5
