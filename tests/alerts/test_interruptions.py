"""Starts, outages, updates and damage must neither repeat a message nor lose one."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import streamproc as sp
from streamproc.alerts.dispatcher import Dispatcher
from streamproc.alerts.running import Alert
from streamproc.alerts.when import RetriedKeys
from streamproc.analysis.spec import Identity
from streamproc.errors import DiskError
from streamproc.events import Event
from tests.alerts.stories import Listener, Scene
from tests.alerts.test_outbox import DOWN, Inbox, Process
from tests.sinks.alerts.helpers import AT_ONCE
from tests.sinks.helpers import running, sink_of
from tests.support.scenes import BLUE, RED, camera, stripes, until, yuv

IDENTITY = Identity("/p", "q", ("c",))


def alert(inbox, **keys):
    return Alert("rule", RetriedKeys.model_validate(keys), [inbox], [])


def settle(dispatcher):
    until(lambda: not any(rule["waiting"] for rule in dispatcher.rules(["main"])))
    dispatcher.close(lambda: True)


@pytest.mark.parametrize("regions", [["door", "bay"], ["bay", "door"]])
def test_unless_is_not_slipped_past_at_a_start_or_an_outage(regions):
    when = {"region": "door", "state": "a", "unless": {"region": "bay", "state": "a"}}
    listener, both = Listener({"regions": regions}, when=when), [(None, None), ("a", "a"), ("a", "a")]
    listener.show(*both).play("--").show(*both).play("!").show(*both)
    assert listener.words == ""
    assert listener.show(tuple("a" if each == "door" else "b" for each in regions)).words == "a@12"


@pytest.mark.parametrize("when", [{"kind": "enter", "state": "car"}, {"count": 1}])
def test_subjects_outlast_an_outage_beside_a_fixed_region(when):
    listener = Listener({"regions": ["door", "yard"], "followed": ["yard"]}, when=when, resolved=True)
    listener.show(*[("a", {1: "car"})] * 2).play("--").show(("a", {}), *[("a", {2: "car"})] * 15)
    assert listener.words == "car@0"


def test_a_kill_does_not_lose_how_lately_a_standing_subject_was_seen(tmp_path):
    dispatcher = Dispatcher()
    scene = Scene(dispatcher.hear, dispatcher.see, followed=[None])
    dispatcher.configure({alert(Inbox(), when={"kind": "enter"}): ["main"]}, {"main": scene.info}, IDENTITY)
    for seconds in 0, 600:
        scene.now += seconds
        scene.show({1: "person"})
    dispatcher.tick()
    (path,) = shutil.copytree(os.environ["STREAMPROC_STATE_DIR"], tmp_path / "copy").glob("alerts/*.db")
    with closing(sqlite3.connect(path)) as connection:
        (state,) = connection.execute("SELECT state FROM rules").fetchone()
    settle(dispatcher)
    assert json.loads(state)["episodes"][0][-1] == scene.now


def test_a_subject_outlasts_a_new_source():
    listener = Listener({"followed": [None]}, when={"kind": "enter", "state": "car"}).show(*[{1: "car"}] * 2)
    listener.camera.describe(replace(listener.scene.info, source="another"))
    assert listener.show({}, {2: "car"}, {2: "car"}).words == "car@0"


def test_a_state_that_a_new_source_shows_at_once_is_still_watched(model, tmp_path, receiver):
    def config(name, **keys):
        sinks = [{"webhook": {"url": receiver.url, "when": {"state": "red"}} | keys}]
        source = camera(tmp_path, RED, name=name)
        return {"source": source, "classifier": model, "state": AT_ONCE, "sinks": sinks}

    with sp.Pipeline(config("one")) as pipeline:
        until(lambda: receiver.taken)
        pipeline.update(config("another", repeat=0.6))
        until(lambda: len(receiver.taken) > 1, 10)
    assert [each["alert"] for each in receiver.events[:2]] == ["firing", "reminder"]


@pytest.mark.parametrize("own", [{}, {"state": "a"}])
def test_an_update_adds_a_region_and_a_condition_about_it(own):
    dispatcher, inbox = Dispatcher(), Inbox()
    scene = Scene(dispatcher.hear, dispatcher.see, ["door"])
    dispatcher.configure({}, {"main": scene.info}, IDENTITY)
    info = replace(scene.info, regions=("door", "hall"))
    when = {"region": "door", "while": {"region": "hall", "state": "d"}} | own
    dispatcher.configure({alert(inbox, when=when): ["main"]}, {"main": info}, IDENTITY)
    scene.show("a")  # a frame from before the update
    scene.info = info
    dispatcher.describe_stream(info)
    scene.show("a", "d")
    settle(dispatcher)
    assert inbox.states == "a"


def test_a_condition_follows_its_region_to_a_renamed_stream():
    dispatcher, inbox = Dispatcher(), Inbox()
    door, old, new = (
        Scene(dispatcher.hear, dispatcher.see, [region], name=name)
        for name, region in [("main", "door"), ("old", "hall"), ("new", "hall")]
    )
    alerts = {alert(inbox, when={"state": "a", "while": {"region": "hall", "state": "d"}}): ["main"]}
    for hall in old, new:
        dispatcher.configure(alerts, {"main": door.info, hall.info.name: hall.info}, IDENTITY)
        door.show("a")
    dispatcher.remove_stream("old")
    new.show("d")
    door.show("a")
    settle(dispatcher)
    assert inbox.states == "a"


@pytest.mark.parametrize("edit", ["a camera is added", "the address changes"])
def test_similar_rules_keep_their_own_episodes_through_an_edit_while_stopped(edit):
    inbox = Inbox()
    for edited in False, True:
        dispatcher = Dispatcher()
        scene = Scene(dispatcher.hear, dispatcher.see, ["door", "gate"])
        streams = {"main": scene.info}
        if edit == "a camera is added":
            whens = [{"region": "door", "for": 1}, {"region": "gate"}]
            streams |= {"more": replace(scene.info, name="more")} if edited else {}
        else:
            whens, inbox.address = [{"region": "door", "for": 1}, {"region": "door", "for": 99}], f"{edited}"
            whens = whens[::-1] if edited else whens
        dispatcher.configure({alert(inbox, when=each): list(streams) for each in whens}, streams, IDENTITY)
        for _ in range(3):
            scene.show("a", "b")
            scene.now += 1
        settle(dispatcher)
    assert sorted(inbox.states) == (["a", "b"] if edit == "a camera is added" else ["a"])


@pytest.mark.parametrize("damage", ["{", "[]", '{"episodes": [[1]]}'])
@pytest.mark.parametrize("column", ["rules SET state", "rules SET signature", "messages SET json"])
def test_a_damaged_row_costs_only_itself(column, damage, caplog):
    with Process(Inbox(lambda message: DOWN)).show("ab"):
        pass
    (path,) = Path(os.environ["STREAMPROC_STATE_DIR"]).glob("alerts/*.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            f"UPDATE {column} = ? WHERE rowid = (SELECT min(rowid) FROM {column.split()[0]})", [damage]
        )
    with Process(inbox := Inbox()).show("c") as process:
        process.settle()
    assert inbox.states == {"state": "abc", "signature": "c", "json": "bc"}[column.split()[-1]]
    assert "damaged" in caplog.text


def test_a_resolution_counts_the_time_before_a_restart():
    for states in "aaaaaa", "aab":
        with Process(inbox := Inbox(), when={"state": "a"}, resolved=True) as process:
            for state in states:
                process.show(state).scene.now += 1
            process.settle()
    assert [(each.alert, each.lasted) for each in inbox.taken] == [("resolved", 6)]


def test_an_edit_of_the_kind_resolves_nothing():
    with Process(inbox := Inbox(), resolved=True).show("a") as process:
        process.edit(inbox, when={"kind": "offline"}, resolved=True)
        process.show("a").settle()
    assert [each.alert for each in inbox.taken] == ["firing"]


def test_a_history_has_a_state_once_however_often_its_condition_returns(model, tmp_path, command):
    when = {"region": "door", "state": "red", "while": {"region": "hall", "state": "blue"}}
    frames = [
        yuv(stripes(RED, hall, size=(64, 32)), timestamp=second)
        for second, hall in enumerate([BLUE, BLUE, RED, BLUE, BLUE])
    ]
    config = {
        "classifier": model,
        "state": AT_ONCE,
        "regions": {"door": [0, 0, 32, 32], "hall": [32, 0, 32, 32]},
    }
    sp.Pipeline(
        config | {"sinks": [{"history": {"folder": tmp_path / "h", "when": when}}]}, source=frames
    ).run()
    (row,) = map(json.loads, command("history", tmp_path / "h", "--counts", "--json")[0].splitlines())
    assert (row["count"], row["seconds"]) == (1, 4)


def test_a_timeline_that_is_tried_again_has_each_visit_once(tmp_path, monkeypatch):
    def full(lines):
        raise DiskError("the disk is full")

    sink = sink_of("timeline", tmp_path / "t.csv")
    leave = Event(kind="leave", stream="main", track=1, state="cat", time=9.0, duration=2.0, timestamp=9.0)
    with running(sink, followed=(None,)):
        with monkeypatch.context() as patch, pytest.raises(DiskError):
            patch.setattr(sink._file, "add", full)
            sink.on_event(leave)
        sink.on_event(leave)
    assert (tmp_path / "t.csv").read_text().count("cat") == 1
