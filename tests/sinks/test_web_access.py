"""A token that the user gave is never dropped, however the view is configured."""

import pytest

from streamproc.cli.flags import document_for
from streamproc.errors import ArgumentError
from streamproc.pipeline import supervisor_for
from tests.sinks.browsing import ask
from tests.sinks.helpers import running

WEB = {"web": "0"}


@pytest.fixture
def view(tmp_path, monkeypatch):
    """The web sink that the command would make of this YAML, these flags and this environment."""

    def make(text, flags, variables):
        monkeypatch.delenv("STREAMPROC_TOKEN", raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (file := tmp_path / "p.yaml").write_text(f"source: synthetic\n{text}")
        (sink,) = supervisor_for(document_for(str(file), flags)).draft.sinks.values()
        return sink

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
