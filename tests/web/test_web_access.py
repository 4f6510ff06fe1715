"""A token that the user gave is never dropped, however the view is configured, and a sign-in can be ended."""

from contextlib import ExitStack, closing
from http.client import IncompleteRead

import pytest
from aiohttp import web

from streamproc import stored_names
from streamproc.api import create_output
from streamproc.cli.flags import document_for
from streamproc.config.specs import read_spec
from streamproc.errors import ArgumentError
from streamproc.web.history import HistoryPanel
from tests.sinks.helpers import context, flat, picture, result, running, sink_of, tell
from tests.web.browsing import ask
from tests.web.test_web import start

WEB = {"web": "0"}


@pytest.fixture
def view(tmp_path, monkeypatch):
    """The web sink that the command would make of this YAML, these flags and this environment."""

    def make(text, flags, variables):
        monkeypatch.delenv("STREAMPROC_TOKEN", raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (file := tmp_path / "p.yaml").write_text(f"source: synthetic\n{text}")
        (item,) = {
            sink for each in read_spec(document_for(str(file), flags)).streams.values() for sink in each.sinks
        }
        return create_output(item, context(), None)

    return make


@pytest.mark.parametrize(
    ("text", "flags", "variables"),
    [
        ("sinks: [web: {port: 9, token: right}]", WEB, {}),
        ("sinks: [web: {port: 9, token: '${T}'}]", WEB | {"edit": True}, {"T": "right"}),
        ("sinks: [web: {port: 8}, web: {port: 9, token: right}]", WEB, {}),
        ("sinks: []\nstreams: {a: {sinks: [web: {token: right}]}}", WEB, {}),
        ("sinks: [web: {port: 0, token: right}]", {"edit": True}, {}),
        ("sinks: [web: 0]", {}, {"STREAMPROC_TOKEN": "right"}),
        ("sinks: [web: '127.0.0.1:0']", {"edit": True}, {"STREAMPROC_TOKEN": "right"}),
        ("sinks: []", WEB, {"STREAMPROC_TOKEN": "right"}),
        ("sinks: [web: {token: right}]", WEB, {"STREAMPROC_TOKEN": ""}),
        ("sinks: [web: {token: other}]", WEB, {"STREAMPROC_TOKEN": "right"}),
        ("sinks: [web: {port: 0, token: right}]", {}, {"STREAMPROC_TOKEN": "other"}),
    ],
)
def test_the_token_is_in_force(view, caplog, text, flags, variables):
    with running(sink := view(text, flags, variables)):
        assert [ask(sink, f"state?token={token}").status for token in ("", "other", "right")] == [
            401,
            401,
            200,
        ]
    assert ("STREAMPROC_TOKEN" in caplog.text) == ("other" in text + str(variables))
    assert "right" not in caplog.text


@pytest.mark.parametrize(
    ("text", "flags", "variables", "message"),
    [
        ("sinks:\n- web:\n    token: ${T}", {}, {"T": ""}, r"p.yaml:4: .*the token is empty"),
        ("sinks: [web: {token: '${T}'}]", WEB, {"T": " "}, "the token is empty"),
        ("sinks: [web: {token: '${NO_SUCH}'}]", WEB, {}, "NO_SUCH is not set"),
        ("sinks: [web: {tokn: right}]", WEB, {}, "did you mean 'token'"),
        ("sinks: [web]", {}, {"STREAMPROC_TOKEN": ""}, "STREAMPROC_TOKEN is empty"),
    ],
)
def test_a_token_that_went_missing_is_an_error(view, text, flags, variables, message):
    with pytest.raises(ArgumentError, match=message):
        view(text, flags, variables)


def test_signing_in_and_out(view):
    with running(sink := view("sinks: [web: {port: 0, token: right}]", {}, {})):
        wrong = ask(sink, "sign-in", {"token": "wrong"})
        assert (wrong.status, wrong.headers["Set-Cookie"]) == (403, None)
        assert [ask(sink, "sign-in", body).status for body in (b"\xff", [], b"[" * 9999, {"token": 1})] == [
            400
        ] * 4
        cookie = ask(sink, "sign-in", {"token": "right"}).headers["Set-Cookie"].partition(";")[0]
        assert ask(sink, "state", Cookie=cookie).status == 200
        assert "Max-Age=0" in ask(sink, "sign-out", {}, Cookie=cookie).headers["Set-Cookie"]


def sign_in(sink, **headers):
    return ask(sink, "sign-in", {"token": "right"}, **headers).headers["Set-Cookie"].partition(";")[0]


def test_signing_out_ends_that_sign_in_and_its_streams_and_no_other():
    with running(sink := sink_of("web", 0, token="right"), fps=0.1), ExitStack() as stack:
        mine, theirs = sign_in(sink), sign_in(sink)
        assert sign_in(sink, Cookie=mine) == mine != theirs
        ended, other_browser, with_the_token = (
            [
                stack.enter_context(closing(start(sink, route, **headers)))
                for route in ("video.mjpg", "events")
            ]
            for headers in ({"Cookie": mine}, {"Cookie": theirs}, {"Authorization": "Bearer right"})
        )
        assert ask(sink, "sign-out", {}, Cookie=mine).status == 204
        sink.show(picture(flat(9)))
        tell(sink, result("later"))
        assert [ask(sink, "state", Cookie=cookie).status for cookie in (mine, theirs)] == [401, 200]
        for stream in ended:
            with pytest.raises((IncompleteRead, ConnectionError)):
                stream.read()
        for video, events in other_browser, with_the_token:
            assert any(b"JFIF" in line for line in video) and any(b"later" in line for line in events)
        assert sign_in(sink, Cookie=mine) != mine


def test_signing_out_ends_a_download_and_the_server_goes_on(tmp_path, monkeypatch, caplog):
    async def clip(request):
        return web.FileResponse(tmp_path / "clip.mp4")

    with (tmp_path / "clip.mp4").open("wb") as file:
        file.truncate(100 << 20)
    monkeypatch.setattr(HistoryPanel, "routes", lambda self: [web.get("/clip", clip)])
    with running(sink := sink_of("web", 0, token="right")):
        for _ in range(3):
            with closing(start(sink, "clip", Cookie=(cookie := sign_in(sink)))) as download:
                download.read(1000)
                ask(sink, "sign-out", {}, Cookie=cookie)
                with pytest.raises((IncompleteRead, ConnectionError)):
                    download.read()
    assert "ERROR" not in caplog.text


@pytest.mark.parametrize("cache", ["cache", "a file/cache"])
def test_a_sign_in_and_a_sign_out_outlast_the_server_but_not_the_token(tmp_path, monkeypatch, cache):
    (tmp_path / "a file").touch()
    monkeypatch.setattr(stored_names, "parent_folder", lambda: tmp_path / cache)
    with running(first := sink_of("web", 0, token="right")):
        gone, kept = sign_in(first), sign_in(first)
        ask(first, "sign-out", {}, Cookie=gone)
    if cache == "cache":  # as a new process would have it
        monkeypatch.setattr("streamproc.web.access._SIGN_INS", stored_names.StoredNames("sign-ins-v1"))
        (file,) = (tmp_path / cache).glob("*/*")
        assert file.name not in kept and not file.read_bytes()
    for token, statuses in ("right", [401, 200]), ("new", [401, 401]):
        with running(sink := sink_of("web", first.port, token=token)):
            assert [ask(sink, "state", Cookie=cookie).status for cookie in (gone, kept)] == statuses


def test_the_sign_ins_that_are_kept_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_names, "parent_folder", lambda: tmp_path)
    monkeypatch.setattr(stored_names, "MOST_NAMES", 3)
    with running(sink := sink_of("web", 0, token="right")):
        statuses = [ask(sink, "state", Cookie=c).status for c in [sign_in(sink) for _ in range(5)]]
    assert statuses.count(200) == 3 and statuses[-1] == 200
