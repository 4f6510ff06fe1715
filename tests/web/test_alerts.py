"""Rules and silence in the browser view, and rules that name a class which the page changes."""

import os
import time
from contextlib import contextmanager

import numpy as np
import pytest
import yaml
from PIL import Image
from playwright.sync_api import expect

import streamproc as sp
from streamproc.cli.flags import document_for
from tests.support.scenes import RED, camera, until
from tests.teaching.conftest import own_cache  # noqa: F401
from tests.teaching.helpers import patch_model, tinted, write_tints
from tests.web.browsing import visiting, web_sink
from tests.web.panels import ask
from tests.web.test_panels import SMALL, button

FILE = """\
source: {uri: scene.png, loop: true, realtime: true, fps: 20}
state: {hold: 0, smoothing: 0}
classifier: {backbone: small.tflite}
regions:
  door: {rect: [0, 0, 64, 48], classifier: {teach: door}}
  lamp: {rect: [64, 0, 64, 48], classifier: {teach: lamp}}
sinks:
  - window
  - web: 0
  - webhook: {url: URL/door, resolved: true, when: {region: door, state: red}}  # mine
  - webhook: {url: URL/both, when: {state: [red]}}
  - webhook: {url: URL/lamp, when: {region: lamp, state: red, while: {region: door, state: red}}}
  - webhook: {url: URL/never, when: {region: lamp, unless: [{region: door, state: [blue, red]}]}}
  - webhook: URL/all
"""
ANNOUNCED = ["/all", "/all", "/both", "/both", "/door", "/lamp"]


@pytest.fixture
def file(tmp_path, receiver):
    rng = np.random.default_rng(3)
    patch_model(tmp_path / "small.tflite")
    for region in ("door", "lamp"):
        write_tints(tmp_path / region, rng, red=4, blue=4)
    Image.fromarray(np.hstack([tinted("red", rng)] * 2)).save(tmp_path / "scene.png")
    (file := tmp_path / "p.yaml").write_text(FILE.replace("URL", f"http://127.0.0.1:{receiver.port}"))
    return file


@contextmanager
def announced(config, receiver):
    """A pipeline whose rules have all announced what they see, and must then say nothing more."""
    with sp.Pipeline(config) as pipeline:
        until(lambda: len(receiver.taken) >= len(ANNOUNCED))
        yield web_sink(pipeline)
    assert sorted(request.path for request in receiver.attempts) == ANNOUNCED


def follows(sink, name):
    """Wait until the model gives the door this name, and check that every rule has it too."""

    def results():
        state = ask(sink, "state")[1]
        return state["streams"][0]["regions"][0]["state"] == name and state["rules"]

    held = until(results)[0]["episodes"][0]["seconds"]
    door, both, lamp, never, _ = until(lambda: (now := results())[0]["episodes"][0]["seconds"] > held and now)
    assert [each["status"] for each in (door, both, lamp, never)] == ["firing", "firing", "firing", "idle"]
    assert door["when"]["state"] == [name] and set(both["when"]["state"]) == {"red", name}
    assert (lamp["when"]["state"], lamp["when"]["while"][0]["state"]) == (["red"], [name])
    assert never["when"]["unless"][0]["state"] == ["blue", name]


def test_rules_follow_a_renamed_class_and_a_deleted_one_is_warned_of(browser, file, receiver):
    before = file.read_text()
    with (
        announced(document_for(str(file), {"headless": True}), receiver) as sink,
        visiting(browser, sink, "#panel=teach", **SMALL) as page,
    ):
        button(page, "Edit: red").click()
        page.locator("dialog input").fill("open")
        button(page, "Rename").click()
        expect(page.locator(".toast")).to_have_attribute("data-tone", "good")
        follows(sink, "open")
        assert "when: {region: door, state: open}}  # mine" in file.read_text()
        button(page, "Undo").click()
        expect(page.locator(".toast")).to_contain_text("Undone")
        follows(sink, "red")
        assert file.read_text() == before

        sink.run.alerts.silence(60)  # what a model with one class sees is not the subject here
        button(page, "Edit: blue").click()
        button(page, "Delete this class").click()
        expect(page.locator(".toast")).to_contain_text("the webhook rule on line 13 of p.yaml can no longer")
        expect(page.locator(".toast")).to_have_attribute("data-tone", "warn")


def test_renames_and_undos_that_race_with_teaching_announce_nothing(file, receiver):
    rng = np.random.default_rng(0)
    with announced(document_for(str(file), {"headless": True}), receiver) as sink:
        for pause in rng.uniform(0, 0.3, 4):
            answer = ask(sink, "teach/rename-class", {"label": "red", "name": "open"})[1]
            time.sleep(pause)
            assert ask(sink, "teach/undo", answer)[1]["warning"] is None
        follows(sink, "red")


def test_a_restart_after_a_rename_announces_nothing(file, receiver):
    for name in ("red", "open"):
        with announced(document_for(str(file), {"headless": True}), receiver) as sink:
            if name == "red":
                assert (
                    ask(sink, "teach/rename-class", {"label": "red", "name": " open "})[1]["warning"] is None
                )
            follows(sink, "open")


@pytest.mark.parametrize("has_file", [True, False])
def test_without_a_file_to_save_in_the_rules_follow_and_the_rest_is_said(
    file, receiver, monkeypatch, has_file
):
    monkeypatch.chdir(file.parent)
    access, before = os.access, file.read_text()
    monkeypatch.setattr(
        os, "access", lambda path, *a, **k: path != file and access(path, *a, **k)
    )  # for root
    config = document_for(str(file), {"headless": True})
    with announced(config if has_file else yaml.safe_load(before.replace("- window", "")), receiver) as sink:
        answer = ask(sink, "teach/rename-class", {"label": "red", "name": "open"})[1]
        assert (
            "change “red” to “open”" in answer["warning"] and ("read-only" in answer["warning"]) == has_file
        )
        follows(sink, "open")
        undone = ask(sink, "teach/undo", answer)[1]
        follows(sink, "red")
        assert file.read_text() == before and not (has_file and undone["warning"])


@contextmanager
def watching(tmp_path, model, receiver, **web):
    rules = [{"state": "red"}, {"state": "red", "for": 900, "between": "00:00-24:00", "days": ["sat", "sun"]}]
    sinks = [
        {"web": {"port": 0} | web},
        *({"webhook": {"url": receiver.url, "when": each}} for each in rules),
    ]
    with sp.Pipeline({"source": camera(tmp_path, RED), "classifier": model, "sinks": sinks}) as pipeline:
        yield web_sink(pipeline)


def test_state_says_why_no_message_came(tmp_path, model, receiver):
    receiver.status = 401
    with watching(tmp_path, model, receiver) as sink:
        refused, waiting = until(lambda: (rules := ask(sink, "state")[1]["rules"])[0]["deliveries"] and rules)
        assert refused["status"] == "firing" and "401" in refused["deliveries"][0]["cause"]
        assert waiting["status"] == "pending" and "of 900 s" in waiting["episodes"][0]["why"]
        assert (waiting["when"]["between"], waiting["when"]["days"]) == (
            "00:00-24:00",
            ["saturday", "sunday"],
        )
        brief = ask(sink, "state", brief="")[1]
        assert "rules" not in brief and brief["silence"] == {"silenced": False, "until": None}
        assert ask(sink, "silence", {"silenced": True})[0] == 404


def test_alerts_are_silenced_over_http_and_the_page_says_so(browser, tmp_path, model, receiver):
    token = {"Authorization": "Bearer sesame"}
    with watching(tmp_path, model, receiver, edit=True, token="sesame") as sink:
        assert ask(sink, "silence", {"silenced": True})[0] == 401
        assert ask(sink, "silence", {"silenced": True}, token | {"Origin": "http://127.0.0.1:1"})[0] == 403
        for body in [
            {},
            *({"silenced": True, "seconds": bad} for bad in (0, -1, True, "5", float("nan"), 10**400)),
        ]:
            assert ask(sink, "silence", body, token)[0] == 400
        assert sink.run.alerts.silent_until is None

        answer = ask(sink, "silence", {"silenced": True, "seconds": 600}, token)[1]
        assert answer == {"silenced": True, "until": pytest.approx(time.time() + 600, abs=30)}
        with visiting(browser, sink, "?token=sesame", **SMALL) as page:
            expect(page.locator("#alerts")).to_contain_text("Alerts are silenced until")
            assert ask(sink, "silence", {"silenced": True}, token)[1] == {"silenced": True, "until": None}
            expect(page.locator("#alerts")).to_contain_text("until further notice")
            assert {each["status"] for each in ask(sink, "state", headers=token)[1]["rules"]} == {"silenced"}
            button(page, "Turn them back on").click()
            expect(page.locator("#alerts")).to_be_empty()
        assert sink.run.alerts.silent_until is None
