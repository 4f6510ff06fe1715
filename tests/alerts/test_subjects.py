"""What a rule says of subjects that cross lines, stand in several regions, and stay through a restart."""

import json
import random

import pytest
from pydantic import ValidationError

from streamproc.alerts.checking import check_rule
from streamproc.alerts.facts import Camera
from streamproc.alerts.rule import Rule
from streamproc.alerts.when import RetriedKeys, RuleKeys, When
from streamproc.analysis.stream_info import States, StreamInfo
from streamproc.errors import ConfigError
from streamproc.events import Event, Result
from streamproc.frames import Rect
from tests.alerts.stories import NOON

LABELS = ("person", "car", "truck", "cat")
DETECTED = States(LABELS, detected=LABELS)
LINES = dict.fromkeys(["door", "gate"], ((0, 0), (0, 9)))


def stream(states=DETECTED, regions=("yard", "porch"), followed=True, lines=LINES):
    every = dict.fromkeys([*regions, None], states)
    return StreamInfo("main", "cam", regions, True, 1, followed=regions * followed, states=every, lines=lines)


class Watch:
    """One rule on one camera. A subject is (track, label, x, region, ...), and a frame takes a second."""

    def __init__(self, section=RetriedKeys, info=None, for_people=False, **keys):
        self.keys, self.info, self.for_people = section.model_validate(keys), info or stream(), for_people
        self.now, self.said, self.rule, self.visits = 0, [], None, {}
        self.restart()

    def restart(self, edit=lambda stored: None):
        stored = self.rule and json.loads(json.dumps(self.rule.dump()))
        self.camera, self.visits = Camera(self.info), {}
        self.rule = Rule(self.keys, ["main"], {"main": self.camera}, self.for_people)
        if stored:
            edit(stored)
            self.rule.load(stored)
        return self

    def hear(self, kind, **fields):
        event = Event(kind=kind, stream="main", time=self.now, timestamp=NOON + self.now, **fields)
        self.camera.hear(event)
        return self._note(self.rule.hear(self.camera, event))

    def cross(self, line, direction, state="person", **fields):
        return self.hear("cross", line=line, direction=direction, track=1, state=state, **fields)

    def lose(self):
        self._leave(list(self.visits), "unplugged")
        return self.hear("offline", reason="unplugged").hear("online")

    def show(self, *subjects, seconds=1, looks=True):
        present = {(r, n): (label, Rect(x, 0, 40, 40)) for n, label, x, *regions in subjects for r in regions}
        for _ in range(seconds):
            self._leave([key for key in self.visits if key not in present], None)
            for (region, track), (label, box) in present.items():
                if (region, track) not in self.visits:
                    self.visits[region, track] = label, self.now
                    self.hear("enter", region=region, track=track, state=label, box=box)
            frame = 0, self.now, NOON + self.now, 0, False
            results = [Result("main", "cam", region, *frame, None, []) for region in self.info.regions]
            results += [
                Result("main", "cam", region, *frame, label, [], track=track, box=box)
                for (region, track), (label, box) in present.items()
            ]
            if looks:
                self.camera.see(results)
                self._note(self.rule.look(self.camera))
            self.now += 1
        return self

    def _leave(self, keys, reason):
        for region, track in keys:
            label, since = self.visits.pop((region, track))
            self.hear(
                "leave", region=region, track=track, state=label, duration=self.now - since, reason=reason
            )

    def _note(self, messages):
        self.camera.looked()
        for message in messages:
            event, sign = message.event, {"firing": "", "reminder": "+", "resolved": "-"}[message.alert]
            what = {"enter": event.region, "leave": f"left-{event.region}", "cross": event.line}
            self.said.append(f"{sign}{what.get(event.kind, event.kind)}{event.direction or ''}@{self.now}")
        return self

    @property
    def words(self):
        return " ".join(self.said)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "doorin@0 doorout@0 doorin@0 gatein@0"),
        ({"when": {"line": "door"}}, "doorin@0 doorout@0 doorin@0"),
        ({"when": {"direction": "in", "state": "person"}}, "doorin@0 doorin@0"),
        ({"when": {"state": "vehicle"}}, "gatein@0"),
        ({"when": {"detected": "vehicle"}}, "gatein@0"),
        ({"when": {"kind": ["enter", "cross"], "region": "porch", "line": "gate"}}, "gatein@0"),
        ({"when": {"region": "porch"}}, ""),
        ({"when": {"for": 1}}, ""),
        ({"cooldown": 60}, "doorin@0 doorout@0 gatein@0"),
    ],
)
def test_crossings(keys, words):
    watch = Watch(**keys).cross("door", "in").cross("door", "out").cross("door", "in")
    assert watch.cross("gate", "in", "truck", detected="truck").words == words


def test_a_crossing_does_not_end_the_visit_to_the_whole_picture():
    watch = Watch(info=stream(regions=(None,)), when={"count": 1}, resolved=True)
    assert watch.show((1, "cat", 0, None)).cross("door", "in").show((1, "cat", 0, None)).words == "None@0"


def test_a_group_is_only_a_label_where_the_model_has_one_of_its_name():
    watch = Watch(info=stream(States(("cat", "animal"))), when={"state": "animal"})
    assert watch.cross("door", "in", "cat").cross("gate", "in", "animal").words == "gatein@0"


def test_a_condition_takes_the_detectors_label():
    watch = Watch(when={"line": "door", "unless": {"region": "yard", "detected": "vehicle"}}).show()
    watch.cross("door", "in").hear("enter", region="yard", track=2, state="mine", detected="car")
    assert watch.cross("door", "out").words == "doorin@1"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"when": {"state": "person"}}, "yard@0 left-yard@7"),
        ({"for_people": True}, "yard@0 left-yard@7"),
        ({"when": {"kind": "enter"}, "repeat": 3, "resolved": True}, "yard@0 +yard@3 +porch@6 -porch@7"),
        ({"when": {"kind": "leave", "for": 4}}, "left-yard@7"),
        ({"when": {"kind": "enter", "region": ["yard", "porch"]}}, "yard@0 porch@4"),
        ({}, "yard@0 porch@4 left-yard@5 left-porch@7"),
        ({"section": RuleKeys, "when": {"state": "person"}}, "yard@0 porch@4 left-yard@5 left-porch@7"),
    ],
)
def test_someone_who_walks_through_overlapping_regions(keys, words):
    watch = Watch(**keys).show((1, "person", 0, "yard"), seconds=4).show((1, "person", 0, "yard", "porch"))
    assert watch.show((1, "person", 0, "porch"), seconds=2).show(seconds=2).words == words


@pytest.mark.parametrize("seed", range(20))
def test_each_stay_in_any_region_is_announced_and_ended_once(seed):
    rng, watch, stays, before = random.Random(seed), Watch(when={"state": "cat"}, resolved=True), 0, set()
    for _ in range(60):
        # A subject that goes from one region to another is in both for a moment.
        moves = {(): [(), ("yard",), ("yard", "porch")], ("yard", "porch"): [(), ("yard",), ("porch",)]}
        held = {n: tuple(r for r in ("yard", "porch") if (r, n) in watch.visits) for n in (1, 2, 3)}
        now = {n: rng.choice(moves.get(old, [(), old, ("yard", "porch")])) for n, old in held.items()}
        watch.show(*((n, "cat", 0, *regions) for n, regions in now.items()))
        stays += len((present := {n for n in now if now[n]}) - before)
        before = present
    first_letters = [word[0] for word in watch.show().said]
    assert (first_letters.count("l"), first_letters.count("-"), len(first_letters)) == (
        stays,
        stays,
        3 * stays,
    )


def test_a_subject_that_is_back_before_the_rule_has_looked_makes_a_new_visit():
    cat, watch = (1, "cat", 0, "porch"), Watch(when={"kind": "enter"}, resolved=True)
    assert watch.show(cat).show(looks=False).show(cat).words == "porch@0 -porch@2 porch@2"


@pytest.mark.parametrize("gap", [Watch.restart, Watch.lose])
@pytest.mark.parametrize(
    "keys", [{"when": {"kind": "enter"}}, {"for_people": True, "when": {"state": "car"}}]
)
@pytest.mark.parametrize(
    ("then", "is_new"),
    [((9, "car", 305), False), ((9, "car", 500), True), ((9, "car", 0), True)],
    ids=["where it parked", "elsewhere", "where it came in"],
)
def test_a_parked_car_is_known_by_its_place(gap, keys, then, is_new):
    watch = Watch(**keys)
    for x in 0, 100, 200, 300, 300, 300, 300:
        watch.show((1, "car", x, "yard", "porch"))
    gap(gap(watch).show(seconds=2)).show(seconds=6).show((*then, "yard", "porch"), seconds=20)
    assert watch.words == "yard@0" + " yard@15" * is_new


def test_a_newcomer_does_not_take_the_place_of_a_parked_car():
    watch = Watch(when={"kind": "enter"}).show((1, "car", 0, "yard")).restart()
    watch.show((1, "person", 0, "yard")).show(newcomer := (2, "car", 90, "yard"))
    assert watch.show(newcomer, (3, "car", 0, "yard"), seconds=15).words == "yard@0 yard@1 yard@3"
    assert watch.rule.episodes["main"]["visit", "yard", 3].event.timestamp == NOON


@pytest.mark.parametrize("gap", [Watch.restart, Watch.lose])
@pytest.mark.parametrize("path", [[0], [0, 100], [0] + [100] * 9], ids=["just come", "walking", "standing"])
@pytest.mark.parametrize(("outage", "stays", "messages"), [(4, 2, 1), (4, 30, 1), (55, 30, 1), (600, 2, 2)])
def test_someone_may_walk_on_during_a_short_outage(gap, path, outage, stays, messages):
    watch = Watch(when={"kind": "enter"})
    for x in path:
        watch.show((1, "person", x, "yard"))
    gap(watch).now += outage
    assert len(watch.show((2, "person", 400, "yard"), seconds=stays).show(seconds=20).said) == messages


def test_of_two_who_are_found_where_one_was_lost_one_is_announced():
    watch = Watch(when={"kind": "enter"}).show((1, "person", 0, "yard"), seconds=5).restart()
    assert len(watch.show((1, "person", 200, "yard"), (2, "person", 400, "yard"), seconds=9).said) == 2


def test_someone_who_is_there_at_a_second_restart_is_new_if_the_place_was_seen_empty_between():
    watch = Watch(when={"kind": "enter"}).show((1, "person", 0, "yard")).show((1, "person", 90, "yard"))
    assert watch.restart().show(seconds=5).restart().show((1, "person", 400, "yard")).words == "yard@0 yard@7"


@pytest.mark.parametrize(("delay", "words"), [(1, "yard@0"), (6, "yard@0 yard@8")])
def test_someone_who_was_moving_must_be_found_again_at_once(delay, words):
    watch = Watch(when={"kind": "enter"}).show((1, "person", 0, "yard")).show((1, "person", 90, "yard"))
    assert watch.restart().show(seconds=delay).show((1, "person", 400, "yard")).words == words


def test_the_time_in_which_a_place_was_seen_empty_adds_up_over_restarts():
    watch = Watch(when={"kind": "enter"}).show((1, "person", 0, "yard"), seconds=5)
    watch.restart().show(seconds=8).restart().show(seconds=8)
    assert len(watch.show((1, "person", 0, "yard")).words.split()) == 2


def test_a_subject_that_is_found_again_gets_the_whole_wait_the_next_time():
    watch = Watch(when={"kind": "enter"}).show((1, "car", 0, "yard"), seconds=5)
    for _ in range(3):
        watch.restart().show(seconds=8).show((1, "car", 0, "yard"))
    assert watch.words == "yard@0"


def test_two_quick_restarts_keep_both_cars():
    watch = Watch(when={"kind": "enter"}).show((1, "car", 0, "yard"), (2, "car", 90, "yard"))
    watch.restart().show((1, "car", 90, "yard")).restart()
    assert watch.show((1, "car", 0, "yard"), (2, "car", 90, "yard")).words == "yard@0 yard@0"


def test_a_visit_that_was_stored_with_no_place_goes_on():
    watch = Watch(when={"state": "car"}).show((1, "car", 0, "yard"))
    watch.restart(lambda stored: stored["episodes"][0].__delitem__(slice(4, None)))
    assert watch.show(seconds=5).show((1, "car", 0, "yard")).words == "yard@0"


@pytest.mark.parametrize(
    ("when", "info", "message"),
    [
        ({"line": "dor"}, stream(), "line 'dor'.*did you mean 'door'"),
        ({"direction": "in"}, stream(lines={}), "there is no line: add `lines`"),
        ({"kind": "cross"}, stream(lines={}), "there is no line: add `lines`"),
        ({"direction": "left"}, stream(), "in.*out"),
        ({"line": "door", "region": "yard"}, stream(), r"has no region.*kind: \[enter, cross\]"),
        ({"kind": "cross", "region": "yard"}, stream(), "a cross event has no region"),
        ({"kind": "enter", "line": "door"}, stream(), "an enter event has no line"),
        ({"kind": "change", "detected": "car"}, stream(), "a change event has no detected"),
        ({"line": "door", "for": 3}, stream(), "takes no time"),
        ({"line": "door", "count": 3}, stream(), "leave out `line`"),
        ({"line": []}, stream(), "empty list"),
        ({"line": "door", "state": "dog"}, stream(followed=False), "state 'dog'"),
        ({"detected": "cars"}, stream(), "detected label 'cars'.*did you mean 'car'"),
        ({"detected": "car"}, stream(States(LABELS)), "no detector looks there"),
        ({"detected": "car"}, stream(followed=False, lines={}), "no detector looks there"),
        ({"state": "animal"}, stream(States(("car",), detected=("car",))), "state 'animal'"),
        ({"state": "car"}, stream(States(("mine",), detected=("car",))), "use `detected: car`"),
        ({"while": {"region": "yard", "detected": "bus"}}, stream(), "`while` names the detected label"),
    ],
)
def test_what_cannot_happen_is_refused(when, info, message):
    with pytest.raises((ConfigError, ValidationError), match=message):
        check_rule("notify", When.model_validate(when), ["main"], {"main": info})


def test_a_group_that_a_classifier_has_only_a_part_of_is_a_warning():
    when, foxes = When.model_validate({"state": "animal"}), stream(States(("cat", "fox")))
    assert check_rule("notify", when, ["main"], {"main": stream()}) == []
    assert check_rule("notify", when, ["main"], {"main": foxes})[0].endswith("labels is only cat")


def test_a_crossing_cannot_repeat():
    with pytest.raises(ValidationError, match="a cross event does not last"):
        RetriedKeys.model_validate({"when": {"line": "door"}, "repeat": 9})
