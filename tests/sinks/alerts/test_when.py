import itertools
import random
import time
from dataclasses import replace

import pytest

import streamproc as sp
from streamproc.alerts.when import RuleKeys
from streamproc.analysis.stream_info import States, StreamInfo
from streamproc.errors import ConfigError
from streamproc.sinks.choosing import ChoosingSink
from tests.sinks.alerts.helpers import AT_ONCE, play, run_clip
from tests.sinks.helpers import context, result, running
from tests.support.models import colour_model
from tests.support.scenes import BLUE, RED, Listener, camera, until


class Bell(ChoosingSink):
    """Notes what is news, with the stream time at which it was told."""

    def __init__(self, delivers=True, **keys):
        super().__init__(RuleKeys.model_validate(keys), context(), identity="bell")
        self.rung, self.times, self._now, self._delivers = [], [], None, delivers

    def on_event(self, event):
        self._now = event.time
        super().on_event(event)

    def advance(self, result):
        self._now = result.time
        super().advance(result)

    def take(self, event, news):
        if news:
            self.rung.append((event.state or ".") if event.kind == "change" else event.kind)
            self.times.append(self._now)
            if self._delivers:
                self.dealt_with(event)


def hearing(story, live=True, step=1.0, **keys):
    with running(bell := Bell(**keys), ["main", "other"], live=live):
        play(bell, story, step=step)
    return bell


@pytest.mark.parametrize(
    ("story", "when", "rung"),
    [
        ("aab.a", None, "a b . a"),
        ("aab.a", {"state": "a"}, "a a"),
        ("aab.a", {"state": ["b", "unknown"]}, "b ."),
        ("aa--aa", None, "a offline online"),
        ("aa--..aa", {"state": "a"}, "a"),
        ("aa--.-.aa", {"state": "a"}, "a"),  # a second outage, before the state was back
        ("aa--.bba", {"kind": "change"}, "a b a"),
        ("aa--aa", {"state": "unknown"}, ""),
        ("aa--" + "." * 20 + "a", {"kind": "change"}, "a . a"),  # it really had gone
        ("ab--b", {"kind": ["change", "offline"], "state": "a"}, "a offline"),
        ("a--a", {"kind": "online", "stream": "other"}, ""),
    ],
)
def test_what_is_news(story, when, rung):
    assert hearing(story, when=when).rung == rung.split()


@pytest.mark.parametrize(
    ("story", "times"),
    [
        ("baaab", []),
        ("baaaaaaaaaab", [4]),  # once, and while it still holds
        ("aaa.aaaa", [7]),
        ("aa" + "-" * 50, []),
        ("aa-----.aaaaa", [10]),  # the outage neither counts nor starts it again
        ("aa--aa--aa--aa", [9]),
        ("aa-----bbbbbb", []),
        ("aaaa---aaaaaa", [3]),
    ],
)
def test_for_counts_the_time_that_was_seen(story, times):
    assert hearing(story, when={"state": "a", "for": 3}).times == times


def test_for_and_cooldown_agree_with_a_count_of_runs():
    chance = random.Random(4)
    for _ in range(200):
        story = "".join(chance.choice("ab.") * chance.randint(1, 6) for _ in range(12))
        seconds, cooldown, expected, last, start = chance.randint(0, 4), chance.randint(0, 12), [], {}, 0
        for letter, run in itertools.groupby(story):
            length = len(list(run))
            if letter != "." and length > seconds and start - last.get(letter, -99) >= cooldown:
                expected.append((letter, start + seconds))
                last[letter] = start
            start += length
        bell = hearing(story, live=False, when={"state": ["a", "b"], "for": seconds}, cooldown=cooldown)
        assert list(zip(bell.rung, bell.times, strict=True)) == expected, (story, seconds, cooldown)


def test_sparse_results_after_an_outage_are_not_news():
    assert hearing("aa-.a", step=60, when={"state": "a"}).rung == ["a"]


def test_an_outage_that_lasts_is_announced_with_no_frames_and_a_blip_is_not():
    with running(bell := Bell(when={"kind": ["offline", "online"], "for": 0.2})):
        play(bell, "a-a")
        time.sleep(0.25)
        bell.tick()
        assert bell.rung == []
        play(bell, "-", start=3)
        until(lambda: bell.tick() or bell.rung)
        play(bell, "a", start=4)
    assert bell.rung == ["offline", "online"]


def test_a_visit_must_last_too():
    def subject(kind, track, at, duration=None):
        return sp.Event(kind=kind, stream="main", track=track, time=at, timestamp=at, duration=duration)

    with running(bell := Bell(when={"for": 2})):
        for event in (subject("enter", 1, 0), subject("enter", 2, 0), subject("leave", 1, 1, 1)):
            bell.on_event(event)
        bell.write([result(None, time=2.2)])
        assert not bell.rung  # it is out of sight, and may have gone
        bell.write([replace(result(None, time=2.5), track=2)])
        bell.on_event(subject("leave", 2, 3, 3))
    assert bell.rung == ["enter", "leave"]


def test_a_restart_announces_only_what_has_changed_or_never_arrived(tmp_path):
    assert [hearing(story).rung for story in ("..aa", "..aa", ".bb", "ba")] == [["a"], [], ["b"], ["a"]]
    assert hearing("b", delivers=False).rung == hearing("b").rung == ["b"]
    assert hearing("b", live=False).rung == ["b"]  # a file is all news
    lasting = {"state": "a", "for": 3}
    assert [hearing(story, when=lasting).rung for story in ("aa", "aaaa", "aaaa")] == [[], ["a"], []]
    for file in (tmp_path / "cache/announced").iterdir():
        file.write_text('{"version": 1, "sta')
    assert hearing("b").rung == ["b"]


def test_a_cache_that_cannot_be_written_costs_one_warning(tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert hearing("abab").rung == list("abab") and caplog.text.count("a restart may repeat") == 1


def test_for_on_a_still_scene_that_the_model_never_looks_at_again(model, tmp_path, receiver):
    hook = {"webhook": {"url": receiver.url, "when": {"for": 1}}}
    events, stats = run_clip(tmp_path, model, [BLUE] * 10 + [RED] * 40, hook, gate={"max_age": 100})
    assert stats.classified < 5 and receiver.ids == [events[1].id]


@pytest.mark.parametrize(
    ("when", "keys", "message"),
    [
        ({"state": "Red"}, {}, "state 'Red'.*did you mean 'red'"),
        ({"state": "open"}, {}, "there is 'red', 'green', 'blue', 'unknown'"),
        ({"region": "dor"}, {"regions": {"door": [0, 0, 9, 9]}}, "region 'dor'.*did you mean 'door'"),
        ({"region": "door"}, {}, "region 'door'.*there is none"),
        ({"stream": "mian"}, {}, "stream 'mian'.*did you mean 'main'"),
        ({"state": "red"}, {"state": False}, "state: false"),
        ({"kind": "chnage"}, {}, "did you mean 'change'"),
        ({"kind": "offline", "state": "red"}, {}, "has no state"),
        ({"state": []}, {}, "empty list"),
        ({"fro": 3}, {}, "did you mean 'for'"),
        ({"for": "5m"}, {}, "when.for: expected a number"),
    ],
)
def test_what_cannot_happen_is_refused_at_the_start(model, tmp_path, when, keys, message):
    with pytest.raises(ConfigError, match=message):
        run_clip(tmp_path, model, [RED], {"history": {"folder": tmp_path / "h", "when": when}}, **keys)
    assert not (tmp_path / "h").exists()


def test_a_class_that_is_not_taught_yet_is_one_warning(caplog):
    bell = Bell(when={"state": "ajar"})
    for labels in (("open", "shut"), ("open", "shut"), ("ajar", "open", "shut")):
        bell.check({"main": StreamInfo("main", "", (None,), True, 1, states={None: States(labels, True)})})
    assert caplog.text.count("once that class is taught") == 1


def test_updates_check_labels_again_and_repeat_nothing(model, tmp_path, receiver):
    def config(model, *hooks):
        sinks = [{"webhook": {"url": receiver.url} | hook} for hook in hooks]
        return {"source": source, "classifier": model, "state": AT_ONCE, "sinks": sinks}

    source, red, lasting = camera(tmp_path, RED), {"when": {"state": "red"}}, {"when": {"for": 0.2}}
    with sp.Pipeline(config(model, red), sinks=[listener := Listener()]) as pipeline:
        until(lambda: receiver.taken)
        with pytest.raises(ConfigError, match="state 'red'"):
            pipeline.update(config(colour_model(tmp_path / "fr.tflite", ["rouge", "vert", "bleu"]), red))
        other = colour_model(tmp_path / "other.tflite", gain=10.0)
        pipeline.update(config(other, red | {"timeout": 9}))
        listener.next(count=3)
        assert len(receiver.taken) == 1
        pipeline.update(config(other, lasting))  # a new question, of a state that already holds
        until(lambda: len(receiver.taken) == 2)
        pipeline.update(config(other, lasting | {"timeout": 9}))
        listener.next(count=15)
        source = camera(tmp_path, RED, name="another")
        pipeline.update(config(other, lasting | {"timeout": 9}) | {"state": {"hold": 0.1}})
        until(lambda: len(listener.events) == 3 and listener.next(count=15))
    assert receiver.ids == [listener.events[0].id] * 2


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        ({"clips": "clips"}, "`clips` does not work with --ray"),
        ({"timeline": "t.csv"}, "timeline t.csv needs one stream time"),
        ({"command": {"run": "cat", "cooldown": 5}}, "command cat needs one stream time"),
    ],
)
def test_what_ray_cannot_do_is_refused_by_name_before_it_connects(tmp_path, sink, message):
    from streamproc.cluster.driver import Driver
    from streamproc.config.document import Document

    with pytest.raises(ConfigError, match=message):
        Driver(Document({"source": str(tmp_path), "sinks": [sink]}), "never used", [])
