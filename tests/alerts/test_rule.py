"""What a rule says of a story."""

import time
from datetime import datetime

import pytest

from streamproc.alerts.hours import is_within, parse_hours
from tests.alerts.stories import Listener

A, A3 = {"state": "a"}, {"state": "a", "for": 3}
OUTAGES = ["offline", "online"]
LONG = 100  # steps, which is longer than `forget`


@pytest.mark.parametrize(
    ("story", "keys", "words"),
    [
        # With no state named, every change is told, except those of an outage or a restart.
        ("aab.a", {}, "a@0 b@2 .@3 a@4"),
        ("..a", {}, "a@2"),
        ("aa--aa", {}, "a@0 offline@2 online@4"),
        ("aa!.a", {}, "a@0"),
        ("aa--.bba", {"when": {"kind": "change"}}, "a@0 b@5 a@7"),
        ("aa--" + "." * 20 + "a", {"when": {"kind": "change"}}, "a@0 .@14 a@24"),
        ("ab--b", {"when": {"kind": ["change", "offline"], "state": "a"}}, "a@0 offline@2"),
        # Another known state ends an episode.
        ("aab.a", {"when": A}, "a@0 a@4"),
        ("baaab", {"when": A3}, ""),
        ("baaaaaaaaaab", {"when": A3, "resolved": True}, "a@4 -b@11"),
        # Someone in front makes it wait, for up to `forget`.
        ("aaaaaa..." * 4, {"when": {"state": "a", "for": 8}}, "a@12"),
        ("a" + "." * 50 + "a", {"when": A}, "a@0"),
        ("a" + "." * LONG + "a", {"when": A, "resolved": True}, "a@0 -.@62 a@101"),
        ("a.....a", {"when": A, "forget": 3}, "a@0 a@6"),
        # An outage, a restart and the dark make it wait, however long. That time does not count.
        ("a" + "-" * LONG + "..a", {"when": A, "resolved": True}, "a@0"),
        ("a" + "!" * LONG + "..a", {"when": A}, "a@0"),
        ("a" + "*" * LONG + "..a", {"when": A}, "a@0"),
        ("a**!" + "*" * LONG + "a", {"when": A}, "a@0"),
        ("aa-----.aaaaa", {"when": A3}, "a@10"),
        ("aa--aa!!aa**aa", {"when": A3}, "a@9"),
        ("aa-----bbbbbb", {"when": A3}, ""),
        ("a!b", {"when": A, "resolved": True}, "a@0 -b@2"),
        # Unknown can be what is watched.
        ("." * 9, {"when": {"state": "unknown", "for": 5}}, ".@5"),
        ("." * 9 + "!" + "." * 9, {"when": {"state": "unknown", "for": 5}}, ".@5"),
        ("aa--.aa", {"when": {"state": "unknown"}}, ""),
        ("aab.a", {"when": {"state": ["b", "unknown"]}}, "b@2 .@3"),
        ("a.a", {"when": {"state": ["a", "unknown"]}}, "a@0 .@1 a@2"),
        # A cooldown is for each state, outlasts a restart, and leaves no wrong last word.
        ("aabb" + "a" * 10, {"cooldown": 10}, "a@0 b@2 a@10"),
        ("aabbaab" + "b" * 10, {"when": A, "cooldown": 10}, "a@0"),
        ("ab!" + "a" * 10, {"when": A, "cooldown": 10}, "a@0 a@10"),
        ("abcd" * 4, {"min_interval": 10}, "a@0 c@10"),
        ("a" * 8 + "b", {"when": A, "repeat": 3}, "a@0 +a@3 +a@6"),
        ("aa!aaa----a", {"when": A, "repeat": 3}, "a@0 +a@3 +a@10"),
        # Outages.
        ("a-a" + "a" * 9 + "----aaaa", {"when": {"kind": OUTAGES, "for": 2}}, "offline@14 online@18"),
        ("a--!--a", {"when": {"kind": OUTAGES}}, "offline@1 online@6"),
        ("a--!a", {"when": {"kind": OUTAGES}}, "offline@1 online@4"),
        ("aa---" * 8 + "a" * 12, {"when": {"kind": OUTAGES, "for": 10}}, "offline@18 online@50"),
        ("a--a", {"when": {"kind": "offline"}, "resolved": True}, "offline@1 -online@3"),
        ("a-aaaa----aaaa", {"when": {"kind": "online", "for": 3}}, "online@13"),
        ("a-a-a", {"when": {"kind": OUTAGES}, "cooldown": 10}, "offline@1 online@2"),
    ],
)
def test_stories(story, keys, words):
    listener = Listener(**keys).play(story)
    assert listener.words == words
    assert len({message.event.id for _, message in listener.said}) == len(listener.said)


def test_sparse_results_do_not_count_for_what_they_did_not_show():
    assert Listener().play("aa-.a", step=60).words == "a@0 offline@120 online@180"
    assert Listener(when={"state": "a", "for": 30}).play("abab", step=60).words == ""


def test_a_silence_holds_an_episode_back_and_loses_none():
    listener = Listener(when=A, repeat=1, resolved=True)
    listener.rule.silenced = True
    listener.play("aabaa").rule.silenced = False
    assert listener.play("ab").words == "a@5 -b@6"


@pytest.mark.parametrize(
    ("key", "door", "hall", "words"),
    [
        ("while", "aaaaaaaa", "llddddll", "a@4 -a@6"),
        ("while", "aaaaaaaa", "dd....dd", "a@6"),  # it waits while the hall cannot be seen
        ("while", "aaaaaaaa", "........", ""),
        ("while", "aaaaaaaa", "dddldddd", "a@2 -a@3 a@6"),
        ("unless", "aaaaaaaa", "ddddllll", "a@6"),
        ("unless", "aaaaaaaa", "........", "a@2"),  # unknown is no reason to stay silent
    ],
)
def test_other_regions(key, door, hall, words):
    when = {"region": "door", "state": "a", "for": 2, key: {"region": "hall", "state": "d"}}
    listener = Listener({"regions": ["hall", "door"]}, when=when, resolved=True)
    listener.show(*((None if h == "." else h, d) for h, d in zip(hall, door, strict=True)))
    assert listener.words == words
    assert len({message.event.id for _, message in listener.said}) == len(listener.said)


def following(**keys):
    return Listener({"regions": [None], "followed": [None]}, **keys)


def test_a_subject_is_announced_once_it_is_known_to_be_a_cat():
    labels = [None, None, "dog", "cat", "cat", "dog", "cat", "cat"]
    assert following(when={"kind": "enter", "state": "cat"}).show(*({1: s} for s in labels)).words == "cat@3"
    assert following(when={"kind": "enter", "for": 4}).show({1: "dog"}, *[{1: "cat"}] * 5).words == "cat@4"


def test_each_visit_must_last():
    frames = [{1: "a", 2: "b"}, {2: "b"}, {2: "b"}, {2: "b"}, {}]
    assert following(when={"for": 2}).show(*frames).words == "b@2 leave@4"
    assert following().show(*frames).words == "a@0 b@0 leave@1 leave@4"


def test_a_subject_that_stays_through_a_restart_or_an_outage_is_not_announced_again():
    listener = following(when={"kind": "enter", "state": "car"}).show({1: "car"}, {1: "car"})
    listener.play("!").show({}, {1: "car"}).play("--").show({2: "car"}, {2: "car", 3: "car"})
    assert listener.words == "car@0 car@8"


def test_a_count_must_hold():
    crowds = [2, 3, 3, 2, 3, 4, 3, 3, 1]
    listener = following(when={"count": 3, "for": 2}, resolved=True)
    listener.show(
        *(
            {10 * (n > 3) * (track > 1) + track + 1: "p" for track in range(size)}
            for n, size in enumerate(crowds)
        )
    )
    assert listener.words == "p@6 -p@8" and listener.said[0][1].count == 3


@pytest.fixture
def berlin(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("Windows cannot change its time zone")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield lambda text: datetime.fromisoformat(text).timestamp()
    time.tzset()


def test_a_door_that_opened_at_nine_is_announced_at_ten(berlin):
    when = {"state": "a", "for": 300, "between": "22:00-06:00", "days": ["sat", "Sunday"]}
    listener = Listener({"start": berlin("2026-12-25 21:00")}, when=when).play("a" * 24 * 4 * 2, step=1800)
    assert [
        f"{datetime.fromtimestamp(listener.scene.now - 4 * 86400 + at):%a %H:%M}" for at, _ in listener.said
    ] == [
        "Sat 22:00",
        "Sun 22:00",
    ]


@pytest.mark.parametrize(
    ("day", "hours", "minutes"),
    [
        ("2026-12-26", "22:00-06:00", 480),
        ("2026-03-28", "22:00-06:00", 420),  # the night is an hour short
        ("2026-10-24", "22:00-06:00", 540),
        ("2026-03-28", "22:00-02:30", 240),  # there is no 02:30
        ("2026-10-24", "22:00-02:30", 270),  # there are two, and the first counts
        ("2026-10-24", "13:00-24:00", 660),
    ],
)
def test_hours_are_one_stretch_that_belongs_to_its_first_day(berlin, day, hours, minutes):
    noon = berlin(f"{day} 12:00")
    inside = [n for n in range(-1440, 2880) if is_within(noon + 60 * n, parse_hours(hours), [5])]
    assert inside == list(range(inside[0], inside[0] + minutes))
    assert f"{datetime.fromtimestamp(noon + 60 * inside[0]):%F %H:%M}" == f"{day} {hours[:5]}"
