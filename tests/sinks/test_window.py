import ctypes
import os
import shutil
import subprocess
from itertools import takewhile

import numpy as np
import psutil
import pytest
from PIL import Image, ImageGrab

from streamproc.errors import SinkError
from streamproc.sinks.window import has_display
from tests.sinks.helpers import flat, lose, picture, running, sink_of
from tests.support import need
from tests.support.scenes import start_cli, until

RED, BLUE, YELLOW = (255, 0, 0), (0, 0, 255), (255, 255, 0)


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def screen(no_display, monkeypatch):
    need(shutil.which("Xvfb") and shutil.which("xdotool"), "needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1000x800x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        yield server
        server.terminate()


def xdotool(*words):
    command = ["xdotool", "search", "--sync", "--onlyvisible", "--class", "streamproc", *words]
    subprocess.run(command, check=True, timeout=30)


def seen(colour):
    """The (x, y, width, height) that a colour covers on the screen."""
    pixels = np.asarray(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]), np.int16)
    rows, columns = np.nonzero(np.abs(pixels - colour).max(axis=2) < 12)
    return (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1) if len(rows) else (0, 0, 0, 0)


def test_without_a_display_it_says_so(no_display):
    need(os.uname().sysname == "Linux", "other systems always have a display")
    assert not has_display()
    with pytest.raises(SinkError, match="no display"), running(sink_of("window")):
        pass


def test_it_shows_pictures_follows_a_resize_and_quits_on_q(screen, capfd):
    assert has_display()
    with running(sink := sink_of("window")) as stopped:
        sink.show(picture(flat(RED, (600, 400))))
        until(lambda: seen(RED) == (200, 200, 600, 400))
        xdotool("windowsize", "300", "300")
        until(lambda: seen(RED)[2:] == (300, 200))  # with no new picture
        sink.show(picture(flat(BLUE, (600, 400))))
        until(lambda: seen(BLUE)[2:] == (300, 200))
        assert not stopped.is_set()
        xdotool("windowfocus", "--sync", "key", "--window", "0", "q")
        assert stopped.wait(30)
    assert capfd.readouterr().out == ""


def test_streams_share_a_grid_that_fits_the_screen_and_shows_who_is_offline(screen):
    colours = {"a": RED, "b": BLUE, "c": YELLOW}
    with running(sink := sink_of("window"), colours):
        for stream, colour in colours.items():
            sink.show(picture(flat(colour, (1920, 1080)), stream=stream))
        until(lambda: seen(YELLOW)[2])
        red, blue, yellow = map(seen, colours.values())
        assert red[1] == blue[1] < yellow[1] and red[0] == yellow[0] < blue[0]
        assert red[0] > 0 and blue[0] + blue[2] < 1000 and red[2] / red[3] == pytest.approx(16 / 9, abs=0.03)
        lose(sink, "b", "timed out")
        until(lambda: not seen(BLUE)[2] and seen((255, 255, 255))[0] > blue[0])
        assert seen(RED) == red
    assert not [each for each in psutil.Process().children() if "window_process.py" in str(each.cmdline())]


@pytest.mark.parametrize("action", [("windowfocus", "--sync", "key", "--window", "0", "Escape"), None])
def test_it_ends_on_request_before_any_picture(screen, action):
    with running(sink_of("window")) as stopped:
        until(lambda: seen((255, 255, 255))[2])
        xdotool(*action) if action else ask_to_close()
        assert stopped.wait(30)


def ask_to_close():
    """Send what a window manager sends for the close button."""
    x11 = ctypes.CDLL("libX11.so.6")
    x11.XOpenDisplay.restype, long = ctypes.c_void_p, ctypes.c_long
    window = int(subprocess.check_output(["xdotool", "search", "--onlyvisible", "--class", "streamproc"]))
    display = ctypes.c_void_p(x11.XOpenDisplay(None))
    protocols, delete = (x11.XInternAtom(display, name, 0) for name in (b"WM_PROTOCOLS", b"WM_DELETE_WINDOW"))
    client_message = (long * 24)(33, 0, 0, 0, window, protocols, 32, delete)
    x11.XSendEvent(display, long(window), 0, long(0), client_message)
    x11.XCloseDisplay(display)


def test_losing_the_display_does_not_end_the_run(screen, caplog):
    with running(sink := sink_of("window")) as stopped:
        sink.show(picture(flat(RED)))
        until(lambda: seen(RED)[2])
        screen.terminate()
        until(lambda: "window is lost" in caplog.text)
        sink.show(picture(flat(RED)))
        assert not sink.watches("main") and not stopped.is_set()


def test_a_photo_stays_until_the_window_is_closed(screen, model, tmp_path):
    Image.new("RGB", (600, 400), RED).save(tmp_path / "photo.png")
    with start_cli("run", tmp_path / "photo.png", "--model", model, env=os.environ) as process:
        try:
            said = list(takewhile(lambda line: "Close the window" not in line, process.stderr))
            assert said[-1].startswith("red 100%")
            until(lambda: seen(RED)[2] == 600)
            assert process.poll() is None
            ask_to_close()
            assert process.wait(30) == 0
        finally:
            process.kill()
