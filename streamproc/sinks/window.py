"""A window on the screen, with a grid for several streams."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import SinkError
from streamproc.events import Event, Picture, Rgb
from streamproc.frames import Size
from streamproc.settings.section import Section
from streamproc.sinks import window_process
from streamproc.sinks.base import Output, RunContext

log = logging.getLogger(__name__)

_START_SECONDS = 20.0


def has_display() -> bool:
    """Whether a window can be shown. A display that is named is tried, since it may no longer exist."""
    if process := _start_process(""):
        _end_process(process)
    return process is not None


def can_open() -> bool:
    if not (possible := has_display()):
        log.info("There is no display, so running headless")
    return possible


class Window(Section):
    """A window on the screen. It is left out where there is no display."""


class WindowSink(Output):
    """Shows every stream. q, Esc or closing the window ends the run; losing the display does not."""

    keys = Window
    name = "window"
    lossless = False

    def __init__(self, keys: Window, run: RunContext, keeps_photos: bool = False) -> None:
        """With `keeps_photos`, one photo stays on screen after `close`: call `wait_until_closed`."""
        super().__init__(keys, run)
        self._keeps_photos = keeps_photos
        self._process: subprocess.Popen[bytes] | None = None
        self._listener: threading.Thread | None = None
        self.is_open = False
        self._streams: dict[str, StreamInfo] = {}
        self._tile: Size | None = None
        self._title = "streamproc"
        self._latest: dict[str, tuple[Rgb, bool]] = {}  # what each stream's tile shows, and if it is video

    def check(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        if len(streams) == 1:
            self._title = f"streamproc - {next(iter(streams.values())).source}"
        return []

    def open(self) -> None:
        self._process = _start_process(self._title.encode(errors="replace").decode())
        if not self._process:
            raise SinkError(
                "cannot open a window: there is no display (run with --headless, or try --web 8080)"
            )
        self.is_open = True
        self._listener = threading.Thread(target=self._listen, name="window", daemon=True)
        self._listener.start()

    def watches(self, stream: str) -> bool:
        return self.is_open

    def add_stream(self, stream: StreamInfo) -> None:
        self._streams[stream.name] = stream
        if stream.name not in self._latest:
            self._send(stream.name, _notice(stream.name, "waiting for video", "", (640, 360)), video=False)
        for event in stream.standing:
            self.on_event(event)

    def remove_stream(self, name: str) -> None:
        del self._latest[name], self._streams[name]
        for other, (rgb, video) in self._latest.items():  # the tiles after it move up
            self._send(other, rgb, video)

    def on_event(self, event: Event) -> None:
        if event.kind == "offline":
            notice = _notice(event.stream, "offline", event.reason or "", self._tile or (640, 360))
            self._send(event.stream, notice, video=False)

    def show(self, picture: Picture) -> None:
        from streamproc.images import fitted, resized, with_square_pixels

        rgb = with_square_pixels(picture.rgb, self._streams[picture.stream].pixel_aspect)
        height, width = rgb.shape[:2]
        rgb = resized(rgb, fitted((width, height), self._tile)) if self._tile else rgb
        self._send(picture.stream, rgb, video=True)

    def close(self) -> None:
        photos = all(each.length == 1 and not each.live for each in self._streams.values())
        shown = any(video for _, video in self._latest.values())
        if not (self._keeps_photos and photos and shown and not self.run.stopping()):
            self._end()

    def wait_until_closed(self) -> None:
        """Return once the user has closed a window that has outlasted its run."""
        if self._listener:
            self._listener.join()
        self._end()

    def _end(self) -> None:
        self.is_open = False
        if self._process:
            _end_process(self._process, self._listener)

    def _send(self, stream: str, rgb: Rgb, video: bool) -> None:
        self._latest[stream] = rgb, video
        if self.is_open and self._process and (pipe := self._process.stdin):
            tile, tiles = list(self._latest).index(stream), len(self._latest)
            with suppress(OSError):  # the listener will learn that the process has ended
                pipe.write(window_process.HEADER.pack(tile, tiles, rgb.shape[1], rgb.shape[0], video))
                pipe.write(np.ascontiguousarray(rgb).data)
                pipe.flush()

    def _listen(self) -> None:
        assert self._process and self._process.stdout
        while words := self._process.stdout.readline().decode().split():
            if words[0] == "tile":
                self._tile = int(words[1]), int(words[2])
            elif words[0] == "quit":
                self.is_open = False
                self.run.stop()
        if self.is_open:
            self.is_open = False
            log.warning("The window is lost, perhaps with its display: carrying on without it")


def _start_process(title: str) -> subprocess.Popen[bytes] | None:
    """Start the process that owns the window, and return it if it reaches a display."""
    named = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")))
    if not (named or sys.platform in ("darwin", "win32")):
        return None
    process = subprocess.Popen(
        [sys.executable, "-P", window_process.__file__, title],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if log.isEnabledFor(logging.DEBUG) else subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the pipeline, which then closes the window
    )
    deadline, ready = threading.Timer(_START_SECONDS, process.kill), False
    deadline.start()
    try:
        ready = process.stdout is not None and process.stdout.readline().split() == [b"ready"]
    finally:
        deadline.cancel()
        if not ready:
            _end_process(process)
    return process if ready else None


def _end_process(process: subprocess.Popen[bytes], listener: threading.Thread | None = None) -> None:
    with suppress(OSError), process:  # closes the pipes, and waits
        process.kill()
        if listener:
            listener.join()


def _notice(stream: str, headline: str, detail: str, size: Size) -> Rgb:
    """Draw a dark card to show in place of a stream's video."""
    from streamproc.sinks.paint import GREY, MUTED, NIGHT, WHITE, load_font

    width, height = size
    rgb = np.full((height, width, 3), NIGHT, np.uint8)
    unit = max(min(width / 640, height / 360), 0.7)
    for text, points, colour, drop in (
        (stream, 16, MUTED, -34),
        (headline, 28, WHITE, 0),
        (detail, 14, GREY, 34),
    ):
        line = load_font().line(text, points * unit, colour, room=width * 0.92)
        line.draw(rgb, (width - line.width) / 2, height / 2 + drop * unit)
    return rgb
