"""What each failure of a webhook or of an Apprise service comes to, against real servers on loopback."""

import base64
import io
import json
import logging
import shutil
import smtplib
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from email.utils import formatdate

import numpy as np
import pytest
import requests
from PIL import Image

import streamproc as sp
from streamproc import images
from streamproc.alerts import sending
from streamproc.alerts.message import Message, Outcome
from streamproc.alerts.sending import deliver
from streamproc.events import Event
from tests.sinks.alerts.helpers import colour_of, run_clip
from tests.sinks.helpers import sink_of
from tests.support import need
from tests.support.garbage import collector_off
from tests.support.mail import MailServer
from tests.support.ntfy import Ntfy
from tests.support.receiver import Receiver
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, RED, camera, until

both = pytest.mark.parametrize("kind", ["webhook", "notify"])


@pytest.fixture(scope="module")
def photo():
    """Noise, which is as large as a JPEG of 1080p gets."""
    return images.still(np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8))


def message(picture=None):
    event = Event(kind="change", stream="garage", region="door", state="open", timestamp=time.time())
    return Message("firing", event, 300, 300, picture=picture)


def target(url):
    (destination,) = sink_of("notify", url).alert.destinations
    return destination


def at(kind, port, host="127.0.0.1", tls="", timeout=30):
    if kind == "notify":
        return target(f"json{tls}://{host}:{port}/s3cret?rto={timeout}&retry=3&optional=yes")
    return sink_of(kind, f"http{tls}://{host}:{port}/s3cret", timeout=timeout).alert.destinations[0]


def width_of(jpeg):
    return Image.open(io.BytesIO(jpeg)).width if jpeg else None


def widths(requests):
    bodies = [json.loads(request.body) for request in requests]
    pictures = [each.get("picture") or (each.get("attachments") or [{}])[0].get("base64") for each in bodies]
    return [width_of(base64.b64decode(each or "")) for each in pictures]


@contextmanager
def serving(handle):
    """The port of a server that calls this with each connection."""
    with socketserver.TCPServer(("127.0.0.1", 0), lambda connection, *_: handle(connection)) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@both
@pytest.mark.parametrize(
    ("outcome", "statuses"), [(Outcome.NOT_TAKEN, [408, 429, 500, 503]), (Outcome.REFUSED, [401, 403, 404])]
)
def test_a_status_is_named_and_tried_once(receiver, kind, outcome, statuses, photo):
    for receiver.status in statuses:
        failure = deliver(at(kind, receiver.port), message(photo))
        assert failure.outcome is outcome and f"answered {receiver.status} " in str(failure)
    assert len(receiver.attempts) == len(statuses)


@both
def test_retry_after_is_read_as_seconds_or_a_date(receiver, kind):
    receiver.status, destination = 429, at(kind, receiver.port)
    waits = {"60": 60, formatdate(time.time() + 600, usegmt=True): 600, "9" * 400: 3600}
    for header, seconds in (waits | dict.fromkeys(["soon", "-5", "nan", formatdate(0)], 0)).items():
        receiver.headers = {"Retry-After": header}
        assert deliver(destination, message()).retry_after == pytest.approx(seconds, rel=0.1)


def test_a_receiver_that_asks_for_a_wait_gets_it(model, tmp_path, receiver):
    receiver.status, receiver.headers = 429, {"Retry-After": "60"}
    sinks = [{"webhook": receiver.url}, {"notify": f"json://127.0.0.1:{receiver.port}/apprise"}]
    run_clip(tmp_path, model, [RED], *sinks)
    assert sorted(request.path for request in receiver.attempts) == ["/apprise", "/hook"]


def test_a_service_that_would_wait_and_retry_by_itself_does_not(receiver):
    receiver.status, receiver.headers = 429, {"Retry-After": "60"}
    failure = deliver(
        target(f"fluxer://127.0.0.1:{receiver.port}/1234567890/{'a' * 32}?mode=private"), message()
    )
    assert (failure.retry_after, len(receiver.attempts)) == (60, 1)


@both
def test_a_request_that_never_left_surely_did_not_arrive(receiver, kind, monkeypatch):
    def no_such_host(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "s3cret")

    failures = {"Connection refused": deliver(at(kind, free_port()), message())}
    with serving(
        lambda connection: connection.recv(9999) and connection.sendall(b"HTTP/1.1 400\r\n\r\n")
    ) as port:
        failures["does not answer with TLS"] = deliver(at(kind, port, tls="s"), message())
    monkeypatch.setattr(socket, "getaddrinfo", no_such_host)
    failures["name cannot be found"] = deliver(at(kind, receiver.port, host="localhost"), message())
    for cause, failure in failures.items():
        assert failure.outcome is Outcome.NOT_TAKEN and cause in str(failure) and "s3cret" not in str(failure)


@both
def test_a_refused_connection_leaves_no_picture_for_the_collector(kind, photo):
    destination = at(kind, free_port())
    with collector_off() as garbage:
        assert deliver(destination, message(photo))
        assert not [each for each in garbage() if isinstance(each, Message)]


@both
def test_an_untrusted_certificate_is_named(tmp_path, kind):
    need(shutil.which("openssl"), "needs openssl")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a -keyout k -out c"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "c", tmp_path / "k")
    with serving(lambda connection: context.wrap_socket(connection, server_side=True).close()) as port:
        failure = deliver(at(kind, port, tls="s"), message())
    assert (str(failure), failure.outcome) == ("its certificate is not trusted", Outcome.NOT_TAKEN)


@both
def test_a_request_that_gets_no_answer_may_have_arrived(receiver, kind):
    receiver.hang()
    failure = deliver(at(kind, receiver.port, timeout=0.5), message())
    assert (str(failure), failure.outcome) == ("no answer came in time", Outcome.UNCERTAIN)
    with serving(lambda connection: connection.recv(9999)) as port:
        failure = deliver(at(kind, port), message())
    assert "hung up" in str(failure) and failure.outcome is Outcome.UNCERTAIN


def test_a_service_that_answers_after_five_seconds_gets_one_copy(model, tmp_path, receiver):
    receiver.delay = 5.2
    sinks = [{"webhook": receiver.url}, {"notify": f"json://127.0.0.1:{receiver.port}/apprise"}]
    _, stats = run_clip(tmp_path, model, [RED], *sinks)
    assert len(receiver.attempts) == len(receiver.taken) == 2 and not stats.sink_losses


@both
def test_a_refused_picture_shrinks_and_then_goes_and_is_remembered(receiver, kind, photo, monkeypatch):
    destination, full = at(kind, receiver.port), {"webhook": 1920, "notify": 1280}[kind]

    def uploads(most_bytes):
        receiver.most_bytes, receiver.attempts, receiver.taken = most_bytes, [], []
        assert deliver(destination, message(photo)) is None and len(receiver.taken) == 1
        return widths(receiver.attempts)

    assert [uploads(100_000), uploads(100_000)] == [[full, 480], [480]]
    assert [uploads(2000), uploads(2000)] == [[480, None], [None]]
    monkeypatch.setattr(sending, "PROBE_SECONDS", 0)
    assert [uploads(2000), uploads(1e9), uploads(1e9)] == [[480, None], [480], [full]]


@pytest.mark.parametrize("status", [400, 413])
def test_a_refusal_of_the_text_too_is_final_and_not_held_against_pictures(receiver, photo, status):
    receiver.status, destination = status, at("notify", receiver.port)
    failure = deliver(destination, message(photo))
    assert failure.outcome is Outcome.REFUSED and str(status) in str(failure)
    receiver.status = 200
    assert deliver(destination, message(photo)) is None and widths(receiver.taken) == [1280]


def test_the_part_of_a_message_that_has_arrived_is_not_sent_again(receiver, photo):
    """This service takes the text in one request, and the picture in another."""
    destination = target(f"fluxer://127.0.0.1:{receiver.port}/1234567890/{'a' * 32}?mode=private")
    receiver.most_bytes = 100_000
    for copies in (1, 2):
        assert deliver(destination, message(photo)) is None
        assert sum(b"has been open" in request.body for request in receiver.taken) == copies
        assert sum(b"JFIF" in request.body for request in receiver.taken) == copies


def test_the_programs_own_requests_and_logs_are_left_alone(caplog):
    caplog.set_level(logging.DEBUG)
    with Receiver() as theirs, Receiver() as ours, MailServer() as mail:
        theirs.status = 429
        ours.hang()
        (thread := threading.Thread(target=deliver, args=[at("notify", ours.port), message()])).start()
        assert requests.post(theirs.url, data="a", timeout=30).status_code == 429
        with smtplib.SMTP("127.0.0.1", mail.port, "localhost") as client:
            assert client.sendmail("a@example.com", ["b@example.com"], "Subject: a") == {}
        ours.answer()
        thread.join()
    assert "POST /hook" in caplog.text and "s3cret" not in caplog.text


# ntfy


def test_ntfy_gets_the_words_and_the_picture(model, tmp_path):
    with Ntfy(tmp_path, attachments=True) as server:
        keys = {"url": server.url("home"), "when": {"state": "red", "for": 1}, "resolved": True}
        run_clip(tmp_path, model, [RED] * 22 + [BLUE], {"notify": keys}, regions={"door": [0, 0, 9, 9]})
        got = [(m["title"], m["message"], colour_of(server.attachment(m))) for m in server.messages("home")]
    assert got == [
        ("Door", "Door has been red for 1 second", "red"),
        ("Door", "Door is now blue. It was red for 1 second", "blue"),
    ]


@pytest.mark.parametrize(
    ("settings", "width", "warning"),
    [
        ({"attachments": True}, 1280, ""),
        ({"attachments": True, "attachment_file_size_limit": "100k"}, 480, "over a limit"),
        ({}, None, "attachment-cache-dir"),
    ],
)
def test_ntfy_gets_the_largest_picture_that_it_takes(tmp_path, photo, settings, width, warning, caplog):
    with Ntfy(tmp_path, **settings) as server:
        destination = target(server.url("home"))
        assert [deliver(destination, message(photo)) for _ in range(2)] == [None, None]
        got = [
            (m["message"], width_of("attachment" in m and server.attachment(m)))
            for m in server.messages("home")
        ]
    assert got == [("Garage door has been open for 5 minutes", width)] * 2
    assert warning in caplog.text and len(caplog.records) == bool(warning)


def test_one_refused_topic_costs_the_other_nothing(model, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    access = {
        "auth_file": tmp_path / "users",
        "auth_default_access": "deny-all",
        "auth_access": ["*:good:rw"],
    }
    with Ntfy(tmp_path, **access) as server:
        _, stats = run_clip(tmp_path, model, [RED, BLUE], {"notify": server.url("s3cret", "good")})
        got = [each["message"] for each in server.messages("good")]
    assert got == ["The camera shows “red”", "The camera shows “blue”"]
    assert stats.sink_losses == {"notify ntfy": 2} and "s3cret" not in caplog.text
    assert "notify ntfy, target 1 did not get a message: the receiver answered 403 Forbidden" in caplog.text


def test_a_target_keeps_its_address_through_an_edit_of_the_rest():
    def addresses(topics, login=""):
        sink = sink_of("notify", f"ntfy://{login}127.0.0.1:9/{topics}?mode=private")
        return [each.address for each in sink.alert.destinations]

    assert addresses("b/a/not!valid/a") == addresses("b") + addresses("a") and addresses("a") != addresses(
        "b"
    )
    assert addresses("a/b", "me:wr0ng@") == addresses("a/b", "me:right@")


# Mail


@pytest.mark.parametrize(("most_bytes", "sizes"), [(10**7, [1280]), (100_000, [480]), (3000, [])])
def test_mail_arrives_with_the_largest_picture_that_fits(photo, most_bytes, sizes):
    with MailServer(most_bytes) as server:
        assert deliver(target(server.url("ann")), message(photo)) is None
    ((names, mail),) = server.taken
    assert (names, mail["Subject"]) == (["ann"], "Garage door")
    assert "Garage door has been open for 5 minutes" in mail.get_body(["plain"]).get_content()
    assert [width_of(each.get_content()) for each in mail.walk() if each.get_filename()] == sizes


def test_a_wrong_mail_password_is_named_and_tried_once(model, tmp_path, caplog):
    with MailServer() as server:
        _, stats = run_clip(tmp_path, model, [RED], {"notify": server.url("ann", password="wr0ng")})
    assert "the mail server refused the user name or password (535)" in caplog.text
    assert len(server.logins) == sum(stats.sink_losses.values()) == 1 and "wr0ng" not in caplog.text


def test_one_refused_recipient_costs_the_other_nothing(model, tmp_path, caplog):
    with MailServer() as server:
        server.refusals["bob"] = "550 No such user"
        run_clip(tmp_path, model, [RED], {"notify": server.url("bob", "ann")})
    assert [names for names, _ in server.taken] == [["ann"]] and len(server.logins) == 2
    assert "target 1 did not get a message: the mail server refused the recipient (550)" in caplog.text


def test_only_the_recipient_that_must_wait_is_tried_again(model, tmp_path):
    with MailServer() as server:
        server.refusals["bob"], sinks = "451 Later", [{"notify": server.url("bob", "ann")}]
        with sp.Pipeline({"source": camera(tmp_path, RED), "classifier": model, "sinks": sinks}) as pipeline:
            until(lambda: server.taken and "just now (451)" in str(pipeline.stats().sink_errors))
            server.refusals.clear()
            until(lambda: len(server.taken) == 2)
    assert [names for names, _ in server.taken] == [["ann"], ["bob"]]


def test_a_refused_copy_does_not_repeat_the_mail(caplog):
    with MailServer() as server:
        server.refusals["bob"] = "550 No such user"
        assert deliver(target(server.url("ann") + "&cc=bob@example.com"), message()) is None
    assert [names for names, _ in server.taken] == [["ann"]] and "refused some" in caplog.text


def test_mail_may_have_arrived_only_once_it_has_gone_out():
    with MailServer() as server:
        plain = deliver(target(server.url("ann").replace("insecure", "starttls")), message())
        server.delay = 1.0
        slow = deliver(target(server.url("ann") + "&cto=0.7"), message())
    down = deliver(target(server.url("ann")), message())
    assert "lacks the encryption" in str(plain) and plain.outcome is Outcome.REFUSED
    assert (str(slow), slow.outcome) == ("no answer came in time", Outcome.UNCERTAIN)
    assert (str(down), down.outcome) == ("Connection refused", Outcome.NOT_TAKEN)
