from itertools import groupby, pairwise

import numpy as np
import pytest

import streamproc as sp
from streamproc.analysis.state import State, StateRules
from tests.support import shared
from tests.support.scenes import BLUE, GREEN, GREY, RED, solid, top


def changes(values):
    return sum(a != b for a, b in pairwise(values))


@pytest.mark.parametrize("fps", [5, 30, 240])
def test_it_follows_a_change_within_a_second_of_stream_time(model, fps):
    scenes = [RED] * 2 * fps + [BLUE] * 2 * fps + [(0, 0, 0)] * 2 * fps
    frames = [solid(colour, timestamp=n / fps) for n, colour in enumerate(scenes)]
    config = {"classifier": model, "state": {"exit": 0.4}}
    runs = [
        (state, next(run).time)
        for state, run in groupby(sp.Pipeline(config, source=frames), lambda r: r.state)
    ]
    assert [state for state, _ in runs] == [None, "red", "blue", None]
    assert all(0.25 <= began - cut < 1.05 for (_, began), cut in zip(runs[1:], [0, 2, 4], strict=True))


def test_a_flash_changes_nothing_and_it_can_be_switched_off(model):
    frames = [solid(c) for c in [RED] * 30 + [BLUE] * 3 + [RED] * 10 + [GREY] * 4 + [RED] * 10]
    assert {r.state for r in list(sp.Pipeline({"classifier": model}, source=frames))[10:]} == {"red"}
    assert {r.state for r in sp.Pipeline({"classifier": model, "state": False}, source=frames)} == {None}


def test_changes_are_never_closer_than_the_hold_time():
    rng, state = np.random.default_rng(0), State()
    scores = rng.dirichlet([0.3] * 4, 600).astype(np.float32).repeat(rng.integers(1, 15, 600), axis=0)
    states = [
        (state.update(StateRules(smoothing=0.05), row, n / 30) or [None])[0] for n, row in enumerate(scores)
    ]
    lengths = [len(list(run)) for _, run in groupby(states)]
    assert len(lengths) > 100 and min(lengths[:-1]) / 30 >= 0.25


def test_it_recovers_from_a_score_that_is_not_a_number():
    state, rules = State(), StateRules(hold=0)
    assert state.update(rules, np.float32([np.nan, 0]), 0) is None
    assert state.update(rules, np.float32([0, 1]), 1) == (1, 1.0)


def test_the_cockatoo():
    results = list(sp.Pipeline({"source": shared("video/cockatoo.mp4")}))
    labels, states, bird = list(map(top, results)), [r.state for r in results], "sulphur-crested cockatoo"
    assert len(results) == 280 and max(labels, key=labels.count) == bird
    assert changes(states) * 10 <= changes(labels)
    assert set(states) == {None, bird} and states.count(bird) >= 0.3 * 280


@pytest.mark.parametrize("fps", [0.1, 0.4, 1, 3, 30])
@pytest.mark.parametrize("seed", range(5))
def test_a_state_never_outlives_its_evidence_at_any_rate(fps, seed):
    rng, state, rules = np.random.default_rng(seed), State(), StateRules()
    scenes = rng.integers(0, 4, 200).repeat(rng.integers(1, 4, 200) ** rng.integers(1, 4, 200))
    last_seen, known = {}, 0
    for n, scene in enumerate(scenes):
        last_seen[scene] = n / fps
        if steady := state.update(rules, np.eye(4, dtype=np.float32)[scene], n / fps):
            assert n / fps - last_seen[steady[0]] < 1.4
            known += 1
    assert known > len(scenes) / 2


def test_at_a_low_rate_each_result_has_its_own_state(model):
    frames = [solid(colour, timestamp=2.5 * n) for n, colour in enumerate([RED, RED, BLUE, GREEN, BLUE])]
    states = [result.state for result in sp.Pipeline({"classifier": model}, source=frames)]
    assert states == [None, "red", "blue", "green", "blue"]


def test_a_state_never_begins_on_a_frame_that_does_not_show_it():
    state, rules = State(), StateRules()
    shown = [int(20 <= n < 28) for n in range(60)]
    states = [state.update(rules, np.float32([1 - each, each]), n / 20) for n, each in enumerate(shown)]
    assert all(
        shown[n] == now[0]
        for n, (old, now) in enumerate(pairwise(states), 1)
        if now and (not old or old[0] != now[0])
    )
