"""What a camera saw is kept through restarts, flags, frame-rate tests and broken folders."""

import csv
import os
import shutil
import sys
from datetime import datetime

import pytest
import yaml

import streamproc as sp
from streamproc.cli.flags import document_for
from streamproc.config.checking import check
from streamproc.sinks.registry import SINKS
from tests.sinks.alerts.helpers import AT_ONCE
from tests.support.mqtt import Mosquitto
from tests.support.receiver import Receiver
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, RED, camera, cli, fetch, read_clip, read_jsonl, until, write_clip

TEXTS = {"jsonl": "results.jsonl", "events": "events.jsonl", "timeline": "timeline.csv"}


def run(source, model, folder, **keys):
    sinks = [{kind: {"path": folder / name, **keys}} for kind, name in TEXTS.items()]
    config = {"source": source, "classifier": model, "state": AT_ONCE, "frames": 5}
    sp.Pipeline(config | {"sinks": [*sinks, {"record": folder / "out.mp4"}]}).run()
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.mark.parametrize("second", ["camera", "video"])
def test_what_a_camera_wrote_outlives_the_next_run(model, tmp_path, out, second):
    before = run(camera(tmp_path, RED), model, out)
    if second == "video" and not (hasattr(os, "listxattr") and os.listxattr(out / "out.mp4")):
        pytest.skip("this disk has no extended attributes")
    source = camera(tmp_path, BLUE) if second == "camera" else write_clip(tmp_path / "a.mp4", [BLUE] * 5)
    after = run(source, model, out)
    assert all(
        after[name].startswith(before[name]) and after[name] != before[name] for name in TEXTS.values()
    )
    assert [event["state"] for event in read_jsonl(after["events.jsonl"].decode())] == ["red", "blue"]
    rows = list(csv.DictReader(after["timeline.csv"].decode("utf-8-sig").splitlines()))
    began = read_jsonl(after["events.jsonl"].decode())[0]["timestamp"]
    assert datetime.fromisoformat(rows[0]["started"]).timestamp() == pytest.approx(began, abs=1.1)
    assert bool(rows[1]["started"]) == (second == "camera")
    assert [row["label"] for row in rows] == ["red", "blue"]
    (new,) = after.keys() - before.keys()
    assert after["out.mp4"] == before["out.mp4"] and read_clip(out / new)[0][-1, -1].argmax() == 2
    if sys.platform != "win32":
        assert [(out / name).stat().st_mode & 0o077 for name in ("out.mp4", new)] == [0, 0]


def test_a_video_and_an_explicit_key_replace(model, tmp_path, out):
    clip = write_clip(tmp_path / "a.mp4", [BLUE] * 5)
    run(clip, model, out)
    again = run(clip, model, out)
    assert len(again) == 4 and [again[name].count(b"\n") for name in TEXTS.values()] == [5, 1, 2]
    live = run(camera(tmp_path, RED), model, out, append=False)
    assert b"blue" not in live["events.jsonl"] + live["timeline.csv"]
    assert [live[name].count(b"\n") for name in ("events.jsonl", "timeline.csv")] == [1, 2]


def test_a_pipe_cannot_be_run_again_so_it_adds(model, tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n")
    with write_clip(tmp_path / "a.ts", [RED] * 3).open("rb") as video:
        cli("run", "-", "--model", model, "--headless", "--jsonl", tmp_path / "a.jsonl", stdin=video)
    assert len(read_jsonl((tmp_path / "a.jsonl").read_text())) == 4


@pytest.mark.parametrize(
    ("kind", "name", "keys"),
    [
        ("jsonl", "a.jsonl", {"append": True}),
        ("events", "a.jsonl", {"append": True}),
        ("timeline", "a.csv", {"append": True, "cooldown": 5.0}),
        ("record", "a.mp4", {"segment": 60.0}),
        ("history", "a", {"days": 365}),
    ],
)
def test_a_flag_changes_only_the_path(tmp_path, kind, name, keys):
    lone, file = SINKS[kind].keys.lone, tmp_path / "p.yaml"
    sinks = [{kind: {lone: f"other-{name}"}}, {kind: {lone: name, **keys}}]
    for written, path in (sinks, tmp_path / name), (sinks[1:], tmp_path / f"new-{name}"):
        file.write_text(yaml.safe_dump({"source": "demo", "sinks": written}))
        (sink,) = check(document_for(str(file), {kind: str(path)})).sinks
        assert sink.settings.given() == {lone: path, **keys}


def test_a_flag_does_not_hide_an_unset_variable(tmp_path):
    (file := tmp_path / "p.yaml").write_text(
        'source: demo\nsinks: [{timeline: {path: "${NO_A}", when: {state: "${NO_B}"}}}]'
    )
    with pytest.raises(sp.ConfigError, match="NO_B is not set") as error:
        check(document_for(str(file), {"timeline": "a.csv"}))
    assert "NO_A" not in str(error.value)


def test_bench_runs_every_kind_of_sink_and_touches_nothing(model, tmp_path, out, command):
    before = run(source := camera(tmp_path, RED), model, out)
    with Receiver() as receiver, Mosquitto(tmp_path) as broker:
        sinks = {kind: {"path": f"out/{name}", "append": False} for kind, name in TEXTS.items()} | {
            "record": "out/out.mp4",
            "save_input": "out/input.png",
            "window": {},
            "web": receiver.port,  # it is in use, as that of a running pipeline would be
            "mqtt": {"port": broker.port},
            "webhook": receiver.url,
            "notify": receiver.url.replace("http", "json"),
            "command": {"run": [sys.executable, "-c", "open('out/ran', 'w')"]},
        }
        sinks |= {kind: f"out/{kind}" for kind in SINKS.keys() - sinks.keys()}
        config = {"source": source, "classifier": str(model), "state": AT_ONCE}
        config["sinks"] = [{kind: keys} for kind, keys in sinks.items()]
        (tmp_path / "p.yaml").write_text(yaml.safe_dump(config))
        stats = sp.bench(tmp_path / "p.yaml", seconds=0.5)
        command("bench", "p.yaml", "--frames", 5, "--events", "asked.jsonl")
        assert not receiver.attempts and not [topic for topic, _ in broker.messages if "streamproc" in topic]
    assert stats.stages_ms["sinks"] > 0 and stats.stages_ms["picture"] > 0 and not stats.sink_errors
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    assert len(read_jsonl((tmp_path / "asked.jsonl").read_text())) == 1


def test_a_deleted_folder_shows_in_health_vetoes_no_update_and_heals(model, tmp_path, out):
    port = free_port()
    sinks = [{kind: out / name} for kind, name in TEXTS.items()] + [{"web": port}]
    config = {"source": camera(tmp_path, RED), "classifier": model, "sinks": sinks}
    with sp.Pipeline(config) as pipeline:
        until(lambda: (out / "events.jsonl").stat().st_size)
        out.rename(tmp_path / "gone")
        shutil.rmtree(tmp_path / "gone")
        until(lambda: len(fetch(port, "/health")[1]["sink_errors"]) == 3)
        assert fetch(port, "/health")[0] == 503
        pipeline.update(config | {"max_fps": 20})
        with pytest.raises(sp.SinkError, match="no folder"):
            pipeline.update(config | {"sinks": [*sinks, {"jsonl": out / "new.jsonl"}]})
        out.mkdir()
        until(lambda: fetch(port, "/health")[0] == 200 and (out / "results.jsonl").stat().st_size)
    assert (out / "timeline.csv").read_text("utf-8-sig").startswith("stream,")


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_folder_that_is_missing_at_the_start_silences_no_alert(model, tmp_path, comes_back):
    port, disk = free_port(), tmp_path / "disk"
    files = [{kind: disk / name} for kind, name in TEXTS.items()] + [{"record": disk / "a.mp4"}]
    config = {"source": camera(tmp_path, RED), "classifier": model}
    with pytest.raises(sp.SinkError, match="no folder"):  # with nothing else to do, it is a plain mistake
        sp.Pipeline(config | {"sinks": files}).start()
    with Receiver() as receiver:
        pipeline = sp.Pipeline(config | {"sinks": [*files, {"web": port}, {"webhook": receiver.url}]})
        pipeline.start()
        try:
            assert until(lambda: receiver.events)[0]["state"] == "red"
            status, health = fetch(port, "/health")
            assert (
                status == 503 and ["no folder" in each for each in health["sink_errors"].values()] == [1] * 4
            )
            if comes_back:
                disk.mkdir()
                until(lambda: fetch(port, "/health")[0] == 200 and (disk / "events.jsonl").stat().st_size)
                assert read_jsonl((disk / "events.jsonl").read_text())[0]["id"] == receiver.ids[0]
        finally:
            if comes_back:
                pipeline.close()
            else:
                with pytest.raises(sp.SinkError, match="no folder"):
                    pipeline.close()


def test_a_log_rotator_may_rename_the_file(model, tmp_path):
    path = tmp_path / "a.jsonl"
    with sp.Pipeline({"source": camera(tmp_path, RED), "classifier": model, "sinks": [{"jsonl": path}]}):
        until(lambda: path.stat().st_size)
        path.rename(tmp_path / "old")
        until(lambda: path.exists() and path.stat().st_size)
    assert read_jsonl(path.read_text())[0]["frame"] > read_jsonl((tmp_path / "old").read_text())[-1]["frame"]
