"""Whole pipelines: alerts through updates, restarts, moves and nights."""

import base64
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

import streamproc as sp
from streamproc import images
from streamproc.errors import ConfigError
from tests.sinks.alerts.helpers import AT_ONCE, run_clip
from tests.support import SHARED
from tests.support.models import colour_model
from tests.support.scenes import BLUE, GREEN, RED, Listener, camera, solid, until, write_clip


def states(receiver):
    return [each["state"] or each["kind"] for each in receiver.events]


def test_an_edit_resumes_an_episode_and_a_new_rule_joins_it(model, tmp_path, receiver):
    def config(model, *hooks):
        sinks = [{"webhook": {"url": receiver.url} | hook} for hook in hooks]
        return {"source": source, "classifier": model, "state": AT_ONCE, "sinks": sinks}

    source, red = camera(tmp_path, RED), {"when": {"state": "red"}}
    lasting = {"when": {"state": "red", "for": 0.2}, "timeout": 9}
    with sp.Pipeline(config(model, red), sinks=[listener := Listener()]) as pipeline:
        until(lambda: receiver.taken)
        with pytest.raises(ConfigError, match="state 'red'"):
            pipeline.update(config(colour_model(tmp_path / "fr.tflite", ["rouge", "vert", "bleu"]), red))
        pipeline.update(config(other := colour_model(tmp_path / "other.tflite", gain=10.0), lasting))
        source = camera(tmp_path, RED, name="another")
        pipeline.update(config(other, lasting) | {"state": {"hold": 0.1}})
        until(lambda: len(listener.events) == 3 and listener.next(count=25))
        assert receiver.ids == [listener.events[0].id]
        pipeline.update(
            config(other, lasting, {"url": receiver.url + "2"}, red | {"url": receiver.url + "3"})
        )
        until(lambda: len(receiver.taken) > 1 and listener.next(count=25))
    assert [each.path for each in receiver.taken] == ["/hook", "/hook3"]


def test_a_rule_that_is_added_during_its_state_sends_a_picture_of_it(model, tmp_path, receiver):
    config = {"source": camera(tmp_path, RED), "classifier": model, "state": AT_ONCE}
    hooks = [{"webhook": {"url": f"{receiver.url}{n}", "when": {"state": "red"}}} for n in (1, 2)]
    with sp.Pipeline(config, sinks=[listener := Listener()]) as pipeline:
        until(lambda: listener.events)
        for count in 1, 2:
            pipeline.update(config | {"sinks": hooks[:count]})
            until(lambda: len(receiver.taken) == count)  # noqa: B023
    pictures = [images.decoded(base64.b64decode(each["picture"])) for each in receiver.events]
    assert [each.mean((0, 1)).argmax() for each in pictures] == [0, 0]


@pytest.mark.parametrize("status", [401, 503])
def test_a_corrected_header_sends_what_was_refused(model, tmp_path, receiver, status):
    def config(token):
        sinks = [{"webhook": {"url": receiver.url, "headers": {"Key": token}, "when": {"state": "red"}}}]
        return {"source": source, "classifier": model, "sinks": sinks}

    source, receiver.status = camera(tmp_path, RED), status
    with sp.Pipeline(config("wrong")) as pipeline:
        until(lambda: pipeline.stats().sink_errors)
        pipeline.update(config("also wrong"))
        until(lambda: receiver.attempts[-1].headers["Key"] == "also wrong")
    receiver.status = 200
    sp.Pipeline(config("right") | {"seconds": 0.5}).run()
    assert states(receiver) == ["red"] and receiver.events[0]["picture"]


def test_a_wait_goes_on_after_a_restart(model, tmp_path, receiver):
    sinks = [{"webhook": {"url": receiver.url, "when": {"state": "red", "for": 2}}}]
    config = {"source": camera(tmp_path, RED), "classifier": model, "state": AT_ONCE, "sinks": sinks}
    for _ in range(8):  # no run sees it for as long as `for`
        sp.Pipeline(config | {"frames": 30}).run()
        if receiver.taken:
            break
    assert states(receiver) == ["red"] and receiver.events[0]["picture"]


@pytest.mark.parametrize("in_files", [True, False])
def test_two_pipelines_on_one_camera_and_address_are_apart(model, tmp_path, receiver, in_files):
    def run(name, crop):
        config = {"source": source, "classifier": str(model), "state": AT_ONCE, "frames": 5}
        config |= {"preprocess": [{"crop": crop}], "sinks": [{"webhook": receiver.url}]}
        (file := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(config))
        (sp.Pipeline.from_yaml(file) if in_files else sp.Pipeline(config)).run()

    source = camera(tmp_path, RED, RED, BLUE)
    for _ in range(2):
        for name, x in ("left", 0), ("middle", 32), ("right", 64):
            run(name, [x, 0, 32, 64])
    assert states(receiver) == ["red", "red", "blue"]


def test_a_folder_that_moves_repeats_no_command_clip_or_count(model, tmp_path, command, monkeypatch):
    (home := tmp_path / "home").mkdir()
    shutil.copy(model, home / "m.tflite")
    write_clip(home / "cam.mp4", [RED] * 10)
    (home / "note.sh").write_text("#!/bin/sh\necho $STREAMPROC_STATE >> ran\n")
    (home / "note.sh").chmod(0o755)
    (home / "p.yaml").write_text(
        "{source: {uri: cam.mp4, loop: true, realtime: true}, classifier: m.tflite, frames: 12,"
        " sinks: [command: ./note.sh, clips: clips, history: history]}"
    )
    command("run", "home/p.yaml")
    monkeypatch.chdir(home)
    command("run", "p.yaml")
    command("run", (moved := home.rename(tmp_path / "moved")) / "p.yaml")
    counts = command("history", moved / "history", "--counts", "--json")[0]
    assert sum(json.loads(line)["count"] for line in counts.splitlines()) == 1
    assert (moved / "ran").read_text() == "red\n" and len(list(moved.glob("clips/*.mp4"))) == 1


def test_a_missing_camera_is_reported_once_across_restarts(model, receiver):
    sinks = [{"webhook": {"url": receiver.url, "when": {"kind": ["offline", "online"]}}}]
    config = {"source": "/dev/video63", "classifier": model, "sinks": sinks}
    for _ in range(2):
        with sp.Pipeline(config, sinks=[listener := Listener()]) as pipeline:
            until(lambda: listener.events and receiver.taken)
            if _:
                pipeline.update(config | {"source": {"uri": "synthetic", "size": "64x48"}})
                until(lambda: len(receiver.taken) > 1)
    assert states(receiver) == ["offline", "online"]


def test_a_service_keeps_its_alerts_in_its_state_directory(model, tmp_path, receiver, monkeypatch):
    monkeypatch.delenv("STREAMPROC_STATE_DIR")
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "lib"))
    config = {"source": camera(tmp_path, RED), "classifier": model, "frames": 2}
    sp.Pipeline(config | {"sinks": [{"webhook": receiver.url}]}).run()
    files = list((tmp_path / "lib/alerts").iterdir())
    assert {each.suffix for each in files} == {".db", ".json"}
    assert all(os.name == "nt" or not each.stat().st_mode & 0o077 for each in files)
    assert not any(receiver.url.encode() in each.read_bytes() for each in files)


def test_a_file_and_a_frame_rate_test_store_nothing(model, tmp_path, receiver):
    for _ in range(2):
        run_clip(tmp_path, model, [RED], {"webhook": receiver.url})
    config = {"source": camera(tmp_path, RED), "classifier": model, "sinks": [{"webhook": receiver.url}]}
    sp.bench(config, seconds=0.4)
    assert states(receiver) == ["red", "red"] and not Path(os.environ["STREAMPROC_STATE_DIR"]).exists()


def test_for_on_a_still_scene_that_the_model_never_looks_at_again(model, tmp_path, receiver):
    hook = {"webhook": {"url": receiver.url, "when": {"for": 1}}}
    events, stats = run_clip(tmp_path, model, [BLUE] * 10 + [RED] * 40, hook, gate={"max_age": 100})
    assert stats.classified < 5 and receiver.ids == [events[1].id]


def test_a_condition_may_be_about_another_camera(model, tmp_path, receiver):
    def config(colour):
        hook = {"url": receiver.url, "when": {"state": "red", "while": {"stream": "hall", "state": "blue"}}}
        door = {"source": camera(tmp_path, RED), "sinks": [{"webhook": hook}]}
        return {"classifier": model, "streams": {"door": door, "hall": {"source": camera(tmp_path, colour)}}}

    with sp.Pipeline(config(GREEN), sinks=[listener := Listener()]) as pipeline:
        until(lambda: len(listener.events) == 2 and listener.next("door", 25))
        assert not receiver.taken
        pipeline.update(config(BLUE))
        (message,) = until(lambda: receiver.events)
    assert (message["stream"], message["state"], bool(message["picture"])) == ("door", "red", True)


@pytest.mark.parametrize(("between", "messages"), [((5, 5, 5), 1), ((120, 120, 120), 1), ((230, 230, 20), 2)])
def test_the_dark_and_a_loss_of_colour_are_waited_out(model, receiver, between, messages):
    colours = [RED] * 3 + [between] * 100 + [RED] * 3
    frames = [solid(colour, timestamp=second) for second, colour in enumerate(colours)]
    sinks = [{"webhook": {"url": receiver.url, "when": {"state": "red"}}}]
    config = {"classifier": model, "state": AT_ONCE | {"enter": 0.9, "exit": 0.9}, "sinks": sinks}
    sp.Pipeline(config, source=frames).run()
    assert states(receiver) == ["red"] * messages


def test_dawn_does_not_announce_a_parked_car_again(receiver):
    if not (bay := SHARED / "faults/bay").exists():
        pytest.skip("needs ../shared/faults/bay")
    sinks = [{"webhook": {"url": receiver.url, "when": {"state": "occupied", "for": 10}, "forget": 5}}]
    config = {"source": bay / "dawn.mp4", "classifier": {"teach": bay / "examples"}, "state": {"hold": 3}}
    sp.Pipeline(config | {"max_fps": 1, "sinks": sinks}, sinks=[listener := Listener()]).run()
    assert [each.state for each in listener.events] == states(receiver) == ["occupied"]


def test_the_starter_files_alert_is_sent_at_most_once_a_minute(model, tmp_path, receiver, command):
    write_clip(tmp_path / "a.mp4", [RED] * 20 + [GREEN] * 20 + [BLUE] * 20)
    command("init", "a.mp4")
    text = (tmp_path / "pipeline.yaml").read_text().replace("# - notify", "- notify")
    (tmp_path / "pipeline.yaml").write_text(
        text.replace("${NOTIFY_URL}", f"json://127.0.0.1:{receiver.port}")
    )
    command("run", "pipeline.yaml", "--model", model)
    assert "at most once a minute" in text and len(receiver.taken) == 1
