"""Uploads to the Teach tab: where dropped folders go, in Chromium, and how many are read at once."""

import io
import shutil
from contextlib import closing
from http.client import HTTPConnection

import av
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.teaching.conftest import own_cache  # noqa: F401
from tests.teaching.helpers import contents, tinted, write_tints
from tests.web.browsing import visiting
from tests.web.panels import ask, counts, teaching
from tests.web.test_panels import SMALL, button, drop, waiting


def test_nothing_leaves_a_class_and_a_folder_of_classes_becomes_classes(browser, tmp_path):
    rng, door, mine = np.random.default_rng(2), tmp_path / "door", tmp_path / "mine"
    write_tints(mine / "all", rng, red=2, blue=3)
    with teaching(tmp_path) as sink, visiting(browser, sink, "#panel=teach", **SMALL) as page:
        toast, red = page.locator("#toast"), page.locator(".teach-classes li", has_text="red")
        expect(page.locator(".teach-guide")).to_contain_text("Start by naming")

        def dropping(target, words, *names):
            drop(page, target, *(mine / name for name in names))
            expect(toast).to_contain_text(words)
            return counts(door)

        assert dropping(page.locator(".teach-live"), "Added 5", "all") == {"red": 2, "blue": 3}
        before = contents(door)
        shutil.copytree(door / "blue", mine / "stored")
        dropping(red, "Left out 3 files", "all/blue")
        expect(toast).to_contain_text("The class 'blue' already has that picture")
        dropping(red, "Left out 3 files: upload-", "stored")
        assert contents(door) == before

        write_tints(mine / "all", rng, {("Blue", "blue"): 1, ("green/night", "green"): 2})
        assert dropping(red, "“\u2068green", "all") == {"red": 2, "blue": 4, "green": 2}
        button(page, "Undo").click()
        waiting(page, lambda: counts(door) == {"red": 2, "blue": 3})

        write_tints(mine / "red", rng, {("day", "red"): 1, ("night", "red"): 1})
        assert dropping(red, "Added 2", "red") == {"red": 4, "blue": 3}
        write_tints(mine / "two", rng, red=2, green=1)
        assert dropping(red, "Added 3", "two/red", "two/green") == {"red": 6, "blue": 3, "green": 1}
        write_tints(mine / "set", rng, {("train/blue", "blue"): 1, ("test/blue", "blue"): 2})
        assert dropping(red, "Added 1", "set") == {"red": 6, "blue": 4, "green": 1}


@pytest.mark.parametrize(("suffix", "codec"), [(".ivf", "libvpx"), (".m2v", "mpeg2video")])
def test_a_video_of_a_rarer_format_can_be_uploaded(tmp_path, suffix, codec):
    picture = np.full((48, 64, 3), (200, 60, 60), np.uint8)
    with av.open(film := tmp_path / f"film{suffix}", "w") as container:
        stream = container.add_stream(codec, 25, width=64, height=48)
        for frame in [*(av.VideoFrame.from_ndarray(picture) for _ in range(30)), None]:
            container.mux(stream.encode(frame))
    with teaching(tmp_path) as sink:
        status, answer = ask(sink, "teach/upload", film.read_bytes(), label="a", name=film.name)
    assert status == 200 and answer["count"] == 1


def test_few_uploads_are_read_at_once_and_a_stalled_one_gives_up_its_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("streamproc.web.teach.MOST_UPLOADS", 1)
    monkeypatch.setattr("streamproc.web.teach.UPLOAD_SECONDS", 1.0)
    Image.fromarray(tinted("red", np.random.default_rng(1))).save(file := io.BytesIO(), "PNG")
    with teaching(tmp_path) as sink, closing(HTTPConnection("127.0.0.1", sink.port, timeout=30)) as stalled:
        stalled.request("POST", "/teach/upload?label=a", b"the start", {"Content-Length": "1000"})
        assert ask(sink, "teach/examples")[0] == 200  # by now, that one is being read
        assert ask(sink, "teach/upload", file.getvalue(), label="a")[0] == 200
        stalled.sock.settimeout(0.2)  # it was answered before the second was read
        assert stalled.getresponse().status == 408
