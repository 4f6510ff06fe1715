"""A camera whose address is all secrets, in a whole run."""

import hashlib
import json

import pytest

from streamproc.sources import redact
from tests.sinks.alerts.helpers import AT_ONCE
from tests.sources.test_web_cameras import image, serving, whole
from tests.support.receiver import Receiver
from tests.support.scenes import RED, stripes

SNAPSHOT = whole(image(stripes(RED)), "image/jpeg")


def run(command, folder, model, url, sinks):
    keys = {"source": {"uri": url, "fps": 50}, "classifier": str(model), "frames": 15, "sinks": sinks}
    keys["state"] = AT_ONCE
    (folder / "p.yaml").write_text(json.dumps(keys))
    return "".join(command("run", folder / "p.yaml", "-v"))


def test_nothing_that_leaves_the_process_has_the_address(command, tmp_path, model, monkeypatch):
    def answer(request, number):
        if number == 6:
            return 302, {"Location": "ftp://127.0.0.1/Hunter2"}, []
        request.responses = {404: (request.path, "")}  # it quotes the address as its reason
        return (404, {}, []) if number in (7, 8) else SNAPSHOT

    monkeypatch.setattr("streamproc.sources.network.SILENCE", 0)
    with serving(answer) as site, Receiver() as receiver:
        url = f"{site.replace('//', '//me:Hunter2@')}/Hunter2/live?u=Hunter2&pin=Hunter2"
        sinks = [{kind: f"out/{kind}"} for kind in ("jsonl", "events", "timeline", "history", "snapshots")]
        (tmp_path / "out").mkdir()
        said = run(command, tmp_path, model, url, [*sinks, {"webhook": receiver.url}])
        said += "".join(command("explain", tmp_path / "p.yaml"))
    said += "".join(request.body.decode() for request in receiver.taken)
    for file in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        said += f"{file} {file.read_bytes()}"
    assert "offline" in [event["kind"] for event in receiver.events]
    assert "404" in said and redact(url) in said and "Hunter2" not in said


@pytest.mark.parametrize(("query", "then"), [("?ch=1", "?ch=1"), ("?pwd=a&ch=1", "?pwd=***&ch=1")])
def test_states_that_version_0_1_announced_are_not_announced_again(
    command, tmp_path, model, monkeypatch, query, then
):
    monkeypatch.setenv("STREAMPROC_CACHE", str(tmp_path / "cache"))
    with serving(lambda *_: SNAPSHOT) as site, Receiver() as receiver:
        identity = [f"webhook 127.0.0.1:{receiver.port}", receiver.url, {}, "main", site + then]
        name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        (folder := tmp_path / "cache/announced").mkdir(parents=True)
        (folder / f"{name}.json").write_text('{"version":1,"states":[[null,"red"]]}')
        for _ in range(2):
            run(command, tmp_path, model, site + query, [{"webhook": receiver.url}])
        assert receiver.events == []
        run(command, tmp_path, model, site + query.replace("=", "=2", 1), [{"webhook": receiver.url}])
        assert [event["state"] for event in receiver.events] == ["red"]  # another camera of that recorder


def test_pictures_of_a_file_on_a_server_are_named_by_its_tag_and_position(command, tmp_path, model):
    with serving(lambda *_: SNAPSHOT) as site:
        url = f"{site}/Hunter2.jpg"
        keys = {"source": url, "classifier": str(model), "state": AT_ONCE, "sinks": [{"snapshots": "out"}]}
        (tmp_path / "p.yaml").write_text(json.dumps(keys))
        command("run", "p.yaml")
    (picture,) = (tmp_path / "out").rglob("*.jpg")
    assert f"{redact(url)[-10:]}_0h00m00s000" in picture.name and "Hunter2" not in picture.name
