import base64
import io
import json
import re
import shutil
import signal
import subprocess
import threading
import time

import pytest
from PIL import Image

import streamproc as sp
from streamproc.alerts import outbox
from streamproc.errors import ArgumentError, SinkError
from streamproc.sinks import broker as connection
from streamproc.sinks import mqtt_connection
from tests.sinks.alerts.helpers import AT_ONCE, colour_of
from tests.sinks.helpers import EPOCH, lose, noise, program, result, running, sink_of, tell
from tests.support import need
from tests.support.mqtt import Mosquitto
from tests.support.scenes import BLUE, GREEN, RED, until

STATE, STREAM, STATUS = "streamproc/main/state", "streamproc/main/status", "streamproc/status"
EVENT, PICTURE, SILENCE = "streamproc/main/event", "streamproc/main/picture", "streamproc/silence"


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_ANSWER_SECONDS", 30)  # for a loaded machine
    monkeypatch.setattr(mqtt_connection, "_ECHO_SECONDS", 0.5)
    monkeypatch.setattr(outbox, "PAUSES", (0.02, 0.1))


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def says(state):
    return lambda payload: json.loads(payload)["state"] == state


def test_states_are_retained_and_sent_on_change_and_every_ten_seconds(broker):
    with running(sink := sink_of("mqtt", port=broker.port)):
        for at in range(25):
            tell(
                sink,
                result("cat" if at < 22 else "猫", time=at, names={"猫": "neko"}, scores={"猫": 0.9}),
            )
        broker.wait_for(STATE, says("猫"))
        assert [json.loads(payload)["time"] for payload in broker.history(STATE)] == [None, 0, 10, 20, 22]
        assert json.loads(broker.history(STATE)[3])["since"] == EPOCH
        retained = broker.retained()
    assert (retained[STATUS], retained[STREAM]) == ("online", "online")
    assert json.loads(retained[STATE]) == {
        "state": "猫",
        "display_name": "neko",
        "score": 0.8,
        "time": 22,
        "timestamp": EPOCH + 22,
        "since": EPOCH + 22,
    }
    broker.wait_for(STATUS, "offline")
    until(lambda: "mqtt" not in [thread.name for thread in threading.enumerate()])


def test_an_offline_stream_is_unavailable_and_unknown_until_it_returns(broker):
    with running(sink := sink_of("mqtt", port=broker.port), ["main", "yard"]):
        for stream in ("main", "yard"):
            tell(sink, result(stream=stream))
        broker.wait_for("streamproc/yard/status", "online")
        lose(sink, "main", "unplugged")
        broker.wait_for(STATE, says(None))
        assert (broker.retained()[STREAM], broker.retained()["streamproc/yard/status"]) == (
            "offline",
            "online",
        )
        tell(sink, result())
        broker.wait_for(STATE, says("cat"))
        broker.wait_for(STREAM, "online")


def test_discovery_follows_home_assistants_rules_whatever_the_names(broker):
    streams, regions = ["yard", "a/b", "a+b", "#", "車庫", "status"], ["door", "état {{ x }}", "state"]
    with running(sink := sink_of("mqtt", port=broker.port, topic="home/cams/"), streams, regions):
        for stream in streams:
            for region in regions:
                tell(sink, result(f"{stream} {region}", stream=stream, region=region))
        broker.wait_for("home/cams/status/state/state", says("status state"))
        retained = broker.retained()
    configs = {
        topic: json.loads(text)
        for topic, text in retained.items()
        if topic.startswith("homeassistant/sensor")
    }
    assert len({config["unique_id"] for config in configs.values()}) == len(streams) * len(regions)
    assert len({config["device"]["identifiers"][0] for config in configs.values()}) == len(streams)
    for topic, config in configs.items():
        assert re.fullmatch(r"homeassistant/sensor/[a-zA-Z0-9_-]+/config", topic)
        message = json.loads(retained[config["state_topic"]])
        assert message["state"] == f"{config['device']['name'].split()[1]} {config['name']}"
        templates = config["value_template"] + config["json_attributes_template"]
        assert {"state", "score"} <= set(re.findall(r"value_json\.(\w+)", templates)) <= set(message)
        assert [retained[each["topic"]] for each in config["availability"]] == ["online", "online"]
        assert config["availability_mode"] == "all" and config["origin"]["name"]


def test_discovery_can_be_off(broker):
    with running(sink_of("mqtt", port=broker.port, discovery=None)):
        broker.wait_for(STATUS, "online")
        assert set(broker.retained()) == {STATE, STREAM, STATUS}


def test_a_broker_that_is_down_or_restarted_gets_the_current_state_alone(broker, caplog):
    broker.kill()
    with running(sink := sink_of("mqtt", port=broker.port)):
        assert "Cannot reach the MQTT broker" in caplog.text
        for last in ("dog", "fox"):
            for state in ("cat", None, last):
                tell(sink, result(state))
            broker.start()
            broker.wait_for(STATUS, "online")
            broker.wait_for(STATE)  # a listener that subscribes late gets retained topics in any order
            assert [json.loads(payload)["state"] for payload in broker.history(STATE)] == [last]
            assert any(topic.endswith("/config") for topic in broker.retained())
            caplog.clear()
            broker.kill()
            until(lambda: "Lost the MQTT broker" in caplog.text)


def test_a_frozen_broker_blocks_nothing_and_learns_of_the_end(broker):
    with running(sink := sink_of("mqtt", port=broker.port)):
        broker.wait_for(STATUS, "online")
        broker.process.send_signal(signal.SIGSTOP)
        for frame in range(200):
            tell(sink, result(str(frame)))
    broker.process.send_signal(signal.SIGCONT)
    broker.wait_for(STATUS, "offline")


def test_the_will_tells_of_a_kill_and_a_stale_will_is_contradicted(broker):
    code = (
        "import time\nfrom streamproc.sinks.mqtt import *\n"
        "with running(sink_of('mqtt', port=int(sys.argv[1]))): time.sleep(99)"
    )
    with running(sink_of("mqtt", port=broker.port)):
        broker.wait_for(STATUS, "online")
        broker.publish(STATUS, "offline")
        until(lambda: broker.history(STATUS)[-2:] == ["offline", "online"])
    broker.wait_for(STATUS, "offline")
    with program(code, broker.port) as child:
        try:
            broker.wait_for(STATUS, "online")
        finally:
            child.kill()
    broker.wait_for(STATUS, "offline")


def test_credentials(tmp_path, caplog):
    caplog.set_level("DEBUG")
    with Mosquitto(tmp_path, users={"camera": "sésame"}) as broker:
        with pytest.raises(SinkError, match="wants a username"), running(sink_of("mqtt", port=broker.port)):
            pass
        wrong = sink_of("mqtt", port=broker.port, username="camera", password="hunter2")
        with pytest.raises(SinkError, match="refused the username or password") as error, running(wrong):
            pass
        with running(sink_of("mqtt", port=broker.port, username="camera", password="sésame")):
            broker.wait_for(STATUS, "online")
    assert not re.search("hunter2|sésame", caplog.text + str(error.value) + wrong.name)


def test_tls_checks_the_broker_and_identifies_the_client(tmp_path, caplog):
    need(shutil.which("openssl"), "needs openssl")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    settings = [f"cafile {cert}", f"certfile {cert}", f"keyfile {key}", "require_certificate true"]
    with Mosquitto(tmp_path, settings=settings) as broker:
        for options in ({"tls": True}, {"ca": cert, "host": "localhost"}):
            with (
                pytest.raises(SinkError, match="not trusted"),
                running(sink_of("mqtt", port=broker.port, **options)),
            ):
                pass
        with running(sink_of("mqtt", port=broker.port)):
            assert "check the port, tls and cert" in caplog.text
        assert not broker.messages
        with running(sink_of("mqtt", port=broker.port, ca=cert, cert=cert, key=key)):
            broker.wait_for(STATUS, "online")
    with pytest.raises(SinkError, match=r"ca .*key\.pem: expected"):
        sink_of("mqtt", ca=key)
    with pytest.raises(SinkError, match=r"cert .*nope: No such file"):
        sink_of("mqtt", cert=tmp_path / "nope")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"topic": "a/#"}, "topic must be"),
        ({"topic": ""}, "topic must be"),
        ({"discovery": "$SYS"}, "discovery must be"),
        ({"host": "mqtt://me:hunter2@127.0.0.1"}, "bare name"),
        ({"host": "127.0.0.1:1883"}, "bare name"),
        ({"port": 0}, "port must be"),
        ({"password": "hunter2"}, "needs a username"),
        ({"key": "key.pem"}, "needs a cert"),
    ],
)
def test_mistakes_are_named(options, cause):
    with pytest.raises(ArgumentError, match=cause) as error:
        sink_of("mqtt", **options)
    assert "hunter2" not in str(error.value)


class Scene:
    """Live pipelines, one after another, whose camera shows the colour that the test chooses."""

    def __init__(self, folder, model, broker, size=(96, 64), **keys):
        self._folder, self._grain = folder, noise(0, size) // 2 - 64.0  # it makes a JPEG large
        sink = {"mqtt": {"port": broker.port} | keys}
        self._config = {"classifier": model, "state": AT_ONCE, "sinks": [sink]}
        self._aim(RED)

    def pipeline(self):
        self._pipeline = sp.Pipeline(self._config)
        return self._pipeline

    def show(self, colour):
        self._aim(colour)
        self._pipeline.update(self._config)

    def _aim(self, colour):
        if not (path := self._folder / f"{colour}.bmp").exists():
            Image.fromarray((colour + self._grain).clip(0, 255).astype("uint8")).save(path)
        self._config["source"] = {"uri": path, "loop": True, "realtime": True, "fps": 20}


def states(broker):
    return [json.loads(payload)["state"] for payload in broker.history(EVENT)]


def test_chosen_events_and_their_pictures_wait_through_an_outage_and_a_restart(broker, tmp_path, model):
    scene = Scene(tmp_path, model, broker, when={"state": ["red", "blue"]})
    with scene.pipeline() as pipeline:
        assert json.loads(broker.wait_for(EVENT))["alert"] == "firing"
        scene.show(GREEN)
        broker.wait_for(STATE, says("green"))
        kept = broker.retained()
        (image,) = (json.loads(text) for topic, text in kept.items() if "/image/" in topic)
        assert image["image_encoding"] == "b64" and colour_of(kept[image["image_topic"]]) == "red"
        assert EVENT not in kept and states(broker) == ["red"]
        broker.restart()
        assert colour_of(broker.wait_for(PICTURE)) == "red"

        broker.kill()
        scene.show(BLUE)
        next(each for each in pipeline if each.state == "blue")
        assert "broker" in str(until(lambda: pipeline.stats().sink_errors))
    assert not pipeline.stats().sink_losses
    with scene.pipeline():
        broker.start()
        until(lambda: PICTURE in broker.retained())
        assert colour_of(broker.retained()[PICTURE]) == "blue"
    with Scene(tmp_path, model, broker, picture=False).pipeline():
        until(lambda: not any("picture" in topic for topic in broker.retained()))


@pytest.mark.parametrize("setting", ["max_packet_size", "message_size_limit"])
@pytest.mark.parametrize(("limit", "width"), [(100_000, 480), (3000, None)])
def test_a_limit_gives_a_smaller_picture_or_none_and_no_outage(
    tmp_path, model, setting, limit, width, caplog
):
    with Mosquitto(tmp_path, settings=[f"{setting} {limit}"]) as broker:
        broker.publish(PICTURE, "an earlier event's")
        scene = Scene(tmp_path, model, broker, (960, 540))
        with scene.pipeline() as pipeline:
            for colour, state in ((RED, "red"), (GREEN, "green"), (BLUE, "blue")):
                scene.show(colour)
                broker.wait_for(EVENT, says(state))
                picture = broker.retained().get(PICTURE)
                assert (picture and Image.open(io.BytesIO(base64.b64decode(picture))).width) == width
                assert not picture or colour_of(picture) == state
            assert states(broker) == ["red", "green", "blue"] and broker.history(STATUS) == ["online"]
            assert caplog.text.count("bytes is too large") == (1 if width else 2)
            assert not (pipeline.stats().sink_errors or pipeline.stats().sink_losses)


def test_a_picture_that_has_become_too_large_is_not_sent_at_each_reconnection(tmp_path, model):
    with Mosquitto(tmp_path) as broker:
        scene = Scene(tmp_path, model, broker, (960, 540))
        with scene.pipeline():
            broker.wait_for(EVENT)
            broker.kill()
            with (tmp_path / "mosquitto.conf").open("a") as settings:
                settings.write("max_packet_size 100000\n")
            broker.start()
            broker.wait_for(STATUS, "online")
            scene.show(GREEN)
            broker.wait_for(EVENT, says("green"))
            assert colour_of(broker.retained()[PICTURE]) == "green"
            assert broker.history(STATUS).count("offline") <= 1


def test_a_switch_silences_alerts_and_shows_the_true_state(broker, tmp_path, model, caplog):
    def shows(silenced):
        return json.loads(broker.wait_for(SILENCE, lambda text: json.loads(text)["silenced"] == silenced))

    scene = Scene(tmp_path, model, broker)
    with scene.pipeline():
        assert shows(False) == {"silenced": False, "until": None}
        broker.wait_for(EVENT)
        switch = json.loads(broker.wait_for("homeassistant/switch/streamproc_silence-077fd4/config"))
        assert switch["state_topic"] == SILENCE and switch["availability"] == [{"topic": STATUS}]
        broker.publish(command := switch["command_topic"], "ON")
        assert shows(True)["until"] is None
        scene.show(GREEN)
        broker.wait_for(STATE, says("green"))
    broker.publish(command, "OFF")  # it is retained, and so is stale by the next start
    seen = len(broker.history(SILENCE))
    with scene.pipeline():
        until(lambda: len(broker.history(SILENCE)) > seen)
        for mistake in ("-5", "nan", "soon", ""):
            broker.publish(command, mistake)
        until(lambda: caplog.text.count("takes ON, OFF or a number") == 3)
        assert all(json.loads(each)["silenced"] for each in broker.history(SILENCE)[seen:])
        assert states(broker) == ["red"]
        broker.publish(command, "600")
        assert json.loads(broker.wait_for(SILENCE, lambda text: "null" not in text))[
            "until"
        ] == pytest.approx(time.time() + 600, abs=30)
        broker.publish(command, "0.1")
        shows(False)
        broker.wait_for(EVENT, says("green"))
