"""A teach folder that goes or breaks while the pipeline runs, in /health, the page and the answers."""

import errno
import os
import threading
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import streamproc as sp
from streamproc.runtime import teacher
from tests.support.scenes import until
from tests.teaching.conftest import own_cache  # noqa: F401
from tests.teaching.helpers import write_tints
from tests.web.browsing import visiting
from tests.web.panels import ask, counts, teaching
from tests.web.test_panels import SMALL, button


@pytest.fixture
def door(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "RETRY_SECONDS", 0.2)
    monkeypatch.setattr(teacher, "POLL_SHARE", 1)
    return write_tints(tmp_path / "door", np.random.default_rng(3), red=4, blue=4)


def state(sink):
    return ask(sink, "state")[1]["streams"][0]["regions"][0]["state"]


def sees(sink, tint, answer):
    sink.camera.show(tint)
    until(lambda: state(sink) == answer)


def error(sink):
    """What /health says, once it says that teaching is failing."""
    (why,) = until(lambda: ask(sink, "health")[1]["teach_errors"]).values()
    assert ask(sink, "health")[0] == 503
    return why


def recovers(sink):
    until(lambda: ask(sink, "health")[0] == 200)


def vanish(door, monkeypatch):
    away = door.rename(door.with_name("away"))
    return lambda: away.replace(door)


def leave_a_mount_point(door, monkeypatch):
    back = vanish(door, monkeypatch)
    door.mkdir()
    return back


def refuse_listing(door, monkeypatch):
    real, failing = os.scandir, [True]

    def scandir(path="."):
        if failing and str(path).startswith(str(door)):
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    return failing.clear


def refuse_a_class(door, monkeypatch):
    """Its files can be read again later, with no change that a look at the folder would show."""
    real, failing = Path.open, [True]

    def refusing(path, *arguments, **keywords):
        if failing and path.parent == door / "blue":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", refusing)
    for file in (door / "blue").iterdir():
        file.chmod(0o640)
    return failing.clear


def break_a_link(door, monkeypatch):
    (door / "link").symlink_to(disk := door.with_name("disk"))
    (door / "red" / "0.png").touch()
    return disk.mkdir


def misname_a_class(door, monkeypatch):
    (bad := door / "bad\nname").mkdir()
    return bad.rmdir


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (vanish, "is missing"),
        (leave_a_mount_point, "is empty"),
        (refuse_listing, "Input/output error"),
        (refuse_a_class, "Permission denied"),
        (break_a_link, "No such file"),
        (misname_a_class, "must be one line"),
    ],
)
def test_the_last_model_runs_on_and_health_says_why(door, monkeypatch, caplog, fault, words):
    with teaching(door.parent) as sink:
        sees(sink, "red", "red")
        mend = fault(door, monkeypatch)
        assert words in error(sink)
        sees(sink, "blue", "blue")
        sink.pipeline.update(sink.config | {"max_fps": 50})
        sees(sink, "red", "red")
        assert (
            sink.pipeline.stats().teach_errors
            == ask(sink, "state")[1]["teach_errors"]
            == {str(door): error(sink)}
        )
        assert 'failing_teach_folders{stream="main"} 1' in ask(sink, "metrics")[1]
        status, examples = ask(sink, "teach/examples")
        assert words in examples if status == 400 else not examples["learning"]
        mend()
        recovers(sink)
        write_tints(door, np.random.default_rng(4), green=4)
        sees(sink, "green", "green")
    assert caplog.text.count("stays in force") == 1


@pytest.mark.parametrize("fault", [vanish, leave_a_mount_point])
def test_nothing_is_written_in_its_place_even_after_a_restart(door, monkeypatch, fault):
    with teaching(door.parent) as sink:
        config = sink.config
    mend = fault(door, monkeypatch)
    with teaching(door.parent) as sink:
        assert ask(sink, "health")[0] == 503 and "has held examples" in error(sink) and state(sink) is None
        for route, body in (
            ("capture", {"label": "red"}),
            ("add-class", {"name": "a"}),
            ("undo", {"undo": []}),
        ):
            assert "mount its disk" in ask(sink, f"teach/{route}", body)[1]
        assert not list(door.glob("*")) and door.exists() == (fault is leave_a_mount_point)
        with pytest.raises(sp.SourceError, match="mount its disk"):  # a file cannot wait for the folder
            sp.Pipeline(
                {
                    "source": door.with_name("away") / "red",
                    "classifier": config["regions"]["door"]["classifier"],
                }
            ).run()
        mend()
        recovers(sink)
        sees(sink, "red", "red")


def test_classes_that_are_deleted_in_the_page_are_gone(door):
    with teaching(door.parent) as sink:
        sees(sink, "red", "red")
        for label in "red", "blue":
            assert ask(sink, "teach/delete-class", {"label": label})[0] == 200
        until(lambda: not any(ask(sink, "teach/examples")[1][key] for key in ("taught", "learning")))
        sees(sink, "red", None)
        assert ask(sink, "health")[0] == 200
    with teaching(door.parent) as sink:
        recovers(sink)
        assert ask(sink, "teach/capture", {"label": "new"})[0] == 200


def test_a_folder_that_hangs_is_named(door, monkeypatch):
    monkeypatch.setattr(teacher, "STUCK_SECONDS", 0.2)
    real, answering = os.scandir, threading.Event()
    with teaching(door.parent) as sink:
        monkeypatch.setattr(os, "scandir", lambda path: (path != door or answering.wait(60)) and real(path))
        assert "door is not answering" in error(sink)
        answering.set()
        recovers(sink)


def test_the_page_says_so_and_can_start_again(browser, door, monkeypatch):
    with teaching(door.parent) as sink, visiting(browser, sink, "#panel=teach", **SMALL) as page:
        expect(page.locator(".teach-live .teach-answer")).to_have_text("red")
        vanish(door, monkeypatch)
        expect(page.locator("#alerts")).to_contain_text("Teaching is failing")
        expect(page.locator(".teach-guide")).to_contain_text("The last model keeps running")
        expect(page.locator(".teach-detail")).not_to_contain_text("learning")
        button(page, "I deleted it: start again").click()
        expect(page.locator(".teach-live .teach-answer")).to_have_text("Not taught yet")
        expect(page.locator("#alerts")).to_be_empty()
        page.locator(".name-form input").fill("new")
        page.keyboard.press("Enter")
        expect(button(page, "Capture new")).to_be_visible()
        assert counts(door) == {"new": 0}
