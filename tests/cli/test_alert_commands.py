"""--notify, --webhook and `test-alerts`."""

import base64
import io
import json
import os
import sys
from pathlib import Path

import pytest
from PIL import Image

import streamproc as sp
from streamproc.cli.flags import document_for
from streamproc.config.specs import read_spec
from tests.sinks.alerts.helpers import AT_ONCE, colour_of
from tests.support.mqtt import Mosquitto
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, GREEN, RED, camera, write_clip


def write(folder, **config):
    (file := folder / "p.yaml").write_text(json.dumps(config, default=str))
    return file


def size_of(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture))).size


def test_the_flags_change_the_url_of_every_rule_and_nothing_else(tmp_path):
    hook = {"webhook": {"url": "http://127.0.0.1/old", "timeout": 9}}
    rules = [
        {"notify": "${UNSET_URL}"},
        hook,
        {"notify": {"url": "json://127.0.0.1/a", "when": {"state": "open"}}},
    ]
    own = [{"notify": {"url": "${UNSET_URL}", "repeat": 60}}]
    file = write(tmp_path, sinks=rules, streams={"door": {"source": "synthetic", "sinks": own}})
    sinks = (
        read_spec(document_for(str(file), {"notify": (url := "json://127.0.0.1/${new}")}))
        .streams["door"]
        .sinks
    )
    assert [(each.kind, each.keys.url, each.stream) for each in sinks] == [
        ("notify", url, None),
        ("webhook", "http://127.0.0.1/old", None),
        ("notify", url, None),
        ("notify", url, "door"),
    ]
    assert (sinks[1].keys.timeout, sinks[2].keys.when.state, sinks[3].keys.repeat) == (9, ["open"], 60)


def test_the_flags_add_a_sink_where_there_is_none(command, tmp_path, model, receiver):
    clip = write_clip(tmp_path / "clip.mp4", [RED] * 20, size=(96, 64))
    apprise = f"json://127.0.0.1:{receiver.port}/phone"
    command("run", clip, "--model", model, "--headless", "--webhook", receiver.url, "--notify", apprise)
    assert sorted(request.path for request in receiver.taken) == ["/hook", "/phone"]


@pytest.mark.parametrize("name", ["run", "test-alerts"])
@pytest.mark.parametrize("flag", ["--notify", "--webhook"])
@pytest.mark.parametrize("url", ["hunter2", "nope://me:hunter2@127.0.0.1/hunter2?key=hunter2"])
def test_a_bad_url_is_not_quoted(command, name, flag, url):
    status = 1 if (name, flag) == ("test-alerts", "--notify") else 2
    said = "".join(command(name, "synthetic", flag, url, status=status))
    assert flag[2:] in said and "hunter2" not in said


def test_each_destination_gets_one_test_and_each_failure_is_named(command, tmp_path, receiver):
    keep = "import sys; open('kept.json', 'w').write(sys.stdin.read())"
    sinks = [
        {"webhook": {"url": receiver.url, "when": {"state": "never"}}},
        {"webhook": {"url": receiver.url, "repeat": 60}},
        {"webhook": f"http://127.0.0.1:{(closed := free_port())}/hunter2"},
        {"command": "./missing.sh"},
        {"command": {"run": [sys.executable, "-c", keep], "picture": False}},
        {"mqtt": {"port": closed}},
        {"history": "history"},
    ]
    source, crop = camera(tmp_path, RED, GREEN), [{"crop": [96, 0, 96, 128]}]
    file = write(
        tmp_path,
        source=source,
        preprocess=crop,
        reference_size="192x128",
        classifier="no.tflite",
        sinks=sinks,
    )
    out, _ = command("test-alerts", file, "--notify", f"json://127.0.0.1:{receiver.port}/phone", status=1)
    hook, down, missing, program, broker, phone = out.splitlines()
    assert hook.endswith("delivered, with the picture") and phone.endswith("delivered, with the picture")
    assert "FAILED" in down and "refused" in down and "hunter2" not in out
    assert (
        "FAILED" in missing and "there is no" in missing and "FAILED: cannot reach the MQTT broker" in broker
    )
    assert program.endswith(": delivered")
    event, message = receiver.events
    assert event["alert"] == "test" and colour_of(event["picture"]) == "green"
    assert size_of(event["picture"]) == (96, 128) and message["attachments"]
    assert "test" in message["message"].lower()
    assert (
        json.loads((tmp_path / "kept.json").read_text()).items() >= {"alert": "test", "picture": None}.items()
    )
    assert not (tmp_path / "history").exists() and not Path(os.environ["STREAMPROC_STATE_DIR"]).exists()


@pytest.mark.parametrize("source", [[], ["missing.mp4"], ["-"]])
def test_with_no_camera_the_picture_is_drawn(command, receiver, source):
    _, err = command("test-alerts", *source, "--webhook", receiver.url)
    assert size_of(receiver.events[0]["picture"]) == (1280, 720) and ("drawn" in err) == bool(source)


def test_a_test_needs_a_destination(command):
    assert "nowhere to send" in command("test-alerts", "synthetic", status=2)[1]


def test_a_test_leaves_the_running_pipeline_and_its_broker_as_they_were(command, tmp_path, model):
    with Mosquitto(tmp_path, settings=["max_packet_size 12000"]) as broker:
        config = {"classifier": model, "state": AT_ONCE, "sinks": [{"mqtt": {"port": broker.port}}]}
        with sp.Pipeline.from_yaml(write(tmp_path, source=camera(tmp_path, BLUE), **config)):
            for topic in ("streamproc/main/event", "streamproc/silence"):
                broker.wait_for(topic)
            before = broker.retained()
            out, _ = command("test-alerts", write(tmp_path, source="missing.mp4", **config))
            assert "delivered, with a smaller picture" in out
            broker.wait_for("streamproc/main/event", lambda text: json.loads(text)["alert"] == "test")
            assert size_of(broker.history("streamproc/main/picture")[-1]) == (480, 270)
            assert broker.retained() == before and broker.history("streamproc/status") == ["online"]


def test_a_broker_that_takes_the_test_and_drops_it_has_failed(command, tmp_path):
    (rules := tmp_path / "acl").write_text("topic read #\n")
    with Mosquitto(tmp_path, settings=[f"acl_file {rules}"]) as broker:
        file = write(tmp_path, source="synthetic", sinks=[{"mqtt": {"port": broker.port, "picture": False}}])
        assert "did not pass it on" in command("test-alerts", file, status=1)[0]
