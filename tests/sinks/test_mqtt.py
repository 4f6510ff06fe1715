import json
import re
import shutil
import signal
import subprocess
import threading

import pytest

from streamproc.errors import ArgumentError, SinkError
from streamproc.sinks import broker as connection
from tests.sinks.helpers import EPOCH, lose, program, result, running, sink_of, tell
from tests.support import need
from tests.support.mqtt import Mosquitto
from tests.support.scenes import until

STATE, STREAM, STATUS = "streamproc/main/state", "streamproc/main/status", "streamproc/status"


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_ANSWER_SECONDS", 30)  # for a loaded machine


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def says(state):
    return lambda payload: json.loads(payload)["state"] == state


def test_states_are_retained_and_sent_on_change_and_every_ten_seconds(broker):
    with running(sink := sink_of("mqtt", port=broker.port)):
        for time in range(25):
            tell(
                sink,
                result("cat" if time < 22 else "猫", time=time, names={"猫": "neko"}, scores={"猫": 0.9}),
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
