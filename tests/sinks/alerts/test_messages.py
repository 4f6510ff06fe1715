"""Webhooks, notifications and commands in whole pipelines, against real receivers."""

import logging
import sys
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest

import streamproc as sp
from streamproc import images
from streamproc.errors import StreamprocError
from tests.sinks.alerts.helpers import AT_ONCE, colour_of, run_clip
from tests.support.models import colour_model
from tests.support.receiver import Receiver
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, GREEN, RED, Listener, camera, fetch, read_jsonl, until, write_clip

SCENE = [RED, GREEN, BLUE, BLUE, RED]


def watching(folder, model, sink):
    """A live pipeline with three regions, which are red, green and blue. It makes three messages."""
    regions = {name: [32 * number + 4, 8, 24, 24] for number, name in enumerate("abc")}
    config = {"source": camera(folder, RED, GREEN, BLUE), "regions": regions, "state": AT_ONCE}
    return sp.Pipeline(config | {"classifier": model, "sinks": [sink]})


def trouble(pipeline):
    return " ".join(pipeline.stats().sink_errors.values())


def test_a_webhook_gets_each_event_with_the_frame_that_caused_it(model, tmp_path, receiver):
    hook = {"url": receiver.url + "?a=b c", "headers": {"Authorization": "Bearer é\n", "user-agent": "me"}}
    events, stats = run_clip(tmp_path, model, SCENE, {"webhook": hook})
    assert [colour_of(each["picture"]) for each in receiver.events] == ["red", "green", "blue", "red"]
    assert [each | {"picture": 0} for each in receiver.events] == [
        e.to_dict() | {"picture": 0, "alert": "firing"} for e in events
    ]
    headers = receiver.taken[0].headers
    assert headers["Authorization"].encode("latin-1").decode() == "Bearer é"
    assert headers.get_all("User-Agent") == ["me"] and headers["Content-Type"] == "application/json"
    assert len(set(receiver.ids)) == 4 and not stats.sink_losses


def test_a_picture_is_encoded_once_and_only_if_asked_for(model, tmp_path, receiver, monkeypatch):
    encoded, still = [], images.still
    monkeypatch.setattr(images, "still", lambda rgb: encoded.append(1) or still(rgb))
    blue = {"url": receiver.url, "when": {"state": "blue"}}
    sinks = [{"webhook": blue}, {"webhook": blue}, {"webhook": {"url": receiver.url, "picture": False}}]
    sp.Pipeline(
        {
            "source": write_clip(tmp_path / "a.mp4", SCENE),
            "classifier": model,
            "state": AT_ONCE,
            "sinks": sinks,
        }
    ).run()
    assert (
        len(encoded) == 1 and sorted(bool(each["picture"]) for each in receiver.events) == [0] * 4 + [1] * 2
    )


@pytest.mark.parametrize("fault", ["down", "500", "hangs"])
def test_messages_wait_out_a_fault_and_arrive_in_order(model, tmp_path, receiver, fault):
    receiver.status = 500 if fault == "500" else 200
    {"down": receiver.stop, "hangs": receiver.hang}.get(fault, list)()
    with watching(tmp_path, model, {"webhook": {"url": receiver.url, "timeout": 0.3}}) as pipeline:
        until(lambda: {"down": "refused", "500": "500", "hangs": "no answer"}[fault] in trouble(pipeline))
        receiver.status = 200
        {"down": receiver.start, "hangs": receiver.answer}.get(fault, list)()
        until(lambda: len(set(receiver.ids)) == 3 and not trouble(pipeline))
    assert list(dict.fromkeys(each["state"] for each in receiver.events)) == ["red", "green", "blue"]
    assert len({request.id for request in receiver.attempts}) == 3 and not pipeline.stats().sink_losses


@pytest.mark.parametrize(("status", "keys"), [(404, {}), (307, {}), (503, {"retry_for": 0})])
def test_what_cannot_be_delivered_is_counted_and_holds_nothing_up(model, tmp_path, receiver, status, keys):
    receiver.status = status
    with watching(tmp_path, model, {"webhook": {"url": receiver.url, **keys}}) as pipeline:
        until(lambda: list(pipeline.stats().sink_losses.values()) == [3])
    assert [request.path for request in receiver.attempts] == ["/hook"] * 3


def test_a_receiver_can_tell_a_reminder_and_an_end_from_a_copy(model, tmp_path, receiver):
    keys = {"when": {"state": "red"}, "repeat": 0.1, "resolved": True}
    note = ["sh", "-c", f"echo $STREAMPROC_ALERT >> {tmp_path}/variables; cat >> {tmp_path}/heard"]
    sinks = [{"webhook": {"url": receiver.url, **keys}}, {"command": {"run": note, **keys}}]
    run_clip(tmp_path, model, [RED] * 4 + [BLUE], *sinks)
    alerts = [each["alert"] for each in receiver.events]
    assert list(dict.fromkeys(alerts)) == ["firing", "reminder", "resolved"]
    assert receiver.ids == [each["id"] for each in receiver.events] and len(set(receiver.ids)) == len(alerts)
    assert [each["alert"] for each in read_jsonl((tmp_path / "heard").read_text())] == alerts
    assert (tmp_path / "variables").read_text().split() == alerts


def test_a_files_end_waits_for_a_slow_receiver_but_not_a_dead_one(model, tmp_path, receiver):
    receiver.delay = 0.25
    dead = f"127.0.0.1:{free_port()}"
    events, stats = run_clip(tmp_path, model, SCENE, {"webhook": receiver.url}, {"webhook": f"http://{dead}"})
    assert receiver.ids == [event.id for event in events] and stats.sink_losses == {f"webhook {dead}": 4}


def test_failing_receivers_show_in_health_stall_nothing_and_leak_no_token(model, tmp_path, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    port, address, receiver.status = free_port(), f"127.0.0.1:{receiver.port}", 401
    with Receiver() as good, Receiver() as hung:
        hung.hang()
        sinks = [
            {"webhook": {"url": f"http://me:s3cret@{address}/s3cret?k=s3cret", "headers": {"X": "s3cret"}}},
            {"notify": f"json://me:s3cret@{address}/s3cret"},
            {"command": [sys.executable, "-c", "exit(3)", "s3cret"]},
            {"webhook": hung.url},
            {"webhook": good.url},
            {"web": port},
        ]
        config = {"source": camera(tmp_path, RED), "classifier": model, "sinks": sinks}
        with sp.Pipeline(config, sinks=[listener := Listener()]) as pipeline:
            until(lambda: len(pipeline.stats().sink_losses) == 3 and good.taken and listener.next(count=5))
            status, health = fetch(port, "/health")
            shown = [health, fetch(port, "/state"), pipeline.explain(), pipeline.explain("dot")]
    assert status == 503 and list(health["sink_losses"].values()) == [1, 1, 1]
    assert list(health["sink_errors"].values()) == ["the receiver answered 401 Unauthorized"] * 2 + [
        "it ended with status 3"
    ]
    assert "s3cret" not in str(shown) + caplog.text
    assert {each.headers["Authorization"] for each in receiver.attempts} == {"Basic bWU6czNjcmV0"}


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        ({"webhook": "127.0.0.1/s3cret"}, "begins with http"),
        ({"webhook": "http://me:s3cret/x@127.0.0.1/"}, "%2F"),
        ({"webhook": {"url": "http://127.0.0.1", "headers": "Authorization s3cret"}}, "mapping"),
        ({"webhook": {"url": "http://127.0.0.1", "headers": {"Key:s3cret": None}}}, "one word"),
        ({"webhook": {"url": "http://127.0.0.1", "headers": {"Key": "s3cret\r\nX: y"}}}, "one line"),
        ({"webhook": {"url": "http://a:s3cret@127.0.0.1", "headers": {"authorization": "b"}}}, "not both"),
        ({"notify": "nosuch://s3cret"}, "Apprise cannot use"),
        ({"notify": "json://127.0.0.1/s3cret, json://127.0.0.1/b"}, "one Apprise URL"),
        ({"notify": {"url": ["json://127.0.0.1/s3cret"]}}, "one Apprise URL"),
        ({"notify": {"url": "json://127.0.0.1", "message": "{stat}"}}, "did you mean 'state'"),
        ({"notify": {"url": "json://127.0.0.1", "message": "{state.__class__}"}}, "has no field"),
        ({"notify": {"url": "json://127.0.0.1", "title": "{state:.2f}"}}, "format code 'f'"),
        ({"command": "echo --key s3cret"}, "list its words"),
        ({"command": ["./missing.sh", "s3cret"]}, "there is no /.*missing.sh"),
        ({"command": __file__}, "not executable"),
        ({"command": {"run": []}}, "expected a program"),
    ],
)
def test_mistakes_are_named_without_their_secrets(model, tmp_path, sink, message, caplog):
    with pytest.raises(StreamprocError, match=message) as error:
        run_clip(tmp_path, model, [RED], sink)
    assert "s3cret" not in str(error.value) + caplog.text


def test_a_notification_has_the_picture_and_names_fields(model, tmp_path, receiver):
    message = "{state} at {score:.0%}, was {previous}{reason}{track:03}"
    keys = {"url": f"json://127.0.0.1:{receiver.port}", "when": {"state": "red"}, "message": message}
    run_clip(tmp_path, model, SCENE[:1], {"notify": keys}, regions={"door": [0, 0, 9, 9]})
    (sent,) = receiver.events
    assert (sent["title"], sent["message"]) == ("Door", "red at 100%, was unknown")
    assert [(colour_of(a["base64"]), a["mimetype"]) for a in sent["attachments"]] == [("red", "image/jpeg")]


def test_ntfy_is_retried_and_a_label_stays_text(tmp_path, receiver):
    receiver.status, label = 500, "ouvert\t\x1bX: {state} é"
    model = colour_model(tmp_path / "m.tflite", [label, "green", "blue"])
    url = f"ntfy://127.0.0.1:{receiver.port}/garage?mode=private"
    with watching(tmp_path, model, {"notify": {"url": url, "when": {"region": "a", "for": 0.1}}}) as pipeline:
        until(lambda: trouble(pipeline))
        receiver.status = 200
        (request,) = until(lambda: receiver.taken)
    (text,) = parse_qs(urlsplit(request.path).query)["message"]
    assert text.startswith("A has been ouvert  X: {state} é for ") and colour_of(request.body) == "red"


NOTE = """#!/bin/sh
cat >> "$1"
printf '%s|%s|%s\\n' "$STREAMPROC_STATE" "$STREAMPROC_PREVIOUS" "$2" >> variables
cp "$STREAMPROC_PICTURE" "$STREAMPROC_FRAME.jpg"
echo noise
"""


def test_a_command_runs_beside_its_yaml_with_no_shell(tmp_path, capfd):
    (folder := tmp_path / "my pipeline").mkdir()
    (folder / "note.sh").write_text(NOTE)
    (folder / "note.sh").chmod(0o755)
    colour_model(folder / "m.tflite", labels := ["$(touch made); é", "green", "-rf *"])
    write_clip(folder / "a.mp4", [RED, BLUE])
    (folder / "p.yaml").write_text(
        "{source: a.mp4, classifier: m.tflite, state: {hold: 0, smoothing: 0},"
        " sinks: [command: {run: [./note.sh, heard.jsonl, '$HOME *']}]}"
    )
    sp.Pipeline.from_yaml(folder / "p.yaml").run()
    assert [each["state"] for each in read_jsonl((folder / "heard.jsonl").read_text())] == labels[::2]
    assert (folder / "variables").read_text() == f"{labels[0]}||$HOME *\n{labels[2]}|{labels[0]}|$HOME *\n"
    assert colour_of((folder / "1.jpg").read_bytes()) == "blue" and not (folder / "made").exists()
    assert "noise" not in capfd.readouterr().out


@pytest.mark.parametrize("timeout", [0.3, 200], ids=["at its timeout", "at a stop"])
def test_a_command_that_hangs_is_killed_with_its_children(model, tmp_path, timeout):
    script = f"cd {tmp_path}; sleep 200 & echo $$ $! $STREAMPROC_PICTURE > part; mv part ids; wait"
    keys = {"run": ["sh", "-c", script], "timeout": timeout, "when": {"region": "a"}}
    with watching(tmp_path, model, {"command": keys}) as pipeline:
        until((tmp_path / "ids").exists)
    shell, child, picture = (tmp_path / "ids").read_text().split()
    assert (
        pipeline.stats().sink_losses == {"command sh": 1}
        and not psutil.pid_exists(int(shell))
        and not (tmp_path / picture).exists()
    )
    until(
        lambda: (
            not any(
                p.pid == int(child) and p.info["status"] != "zombie" for p in psutil.process_iter(["status"])
            )
        )
    )
