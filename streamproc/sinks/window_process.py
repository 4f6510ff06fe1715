"""The window's own process: `python window_process.py TITLE`.

macOS allows windows only on a main thread, and Xlib ends a process whose display dies, so the window lives
apart from the pipeline. This file is run by its path and imports nothing of streamproc's, to start quickly.

stdin carries pictures, each a HEADER and its RGB bytes; its end closes the window.
stdout carries lines: `ready` if there is a display, `tile WIDTH HEIGHT` on each resize, and `quit`.
"""

import math
import os
import struct
import sys
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pygame

HEADER = struct.Struct("<IIII?")  # tile, tiles in all, width, height, and whether it is video or a notice

_BACKGROUND = (6, 8, 12)
_GAP = 4
_SCREEN_SHARE = 0.85  # leaves room for panels and the title bar
_REDRAW_MS = 15

Size = tuple[int, int]


def grid(count: int, picture: Size, window: Size) -> tuple[int, int]:
    """Return the columns and rows that show `count` pictures of one shape largest.

    >>> grid(4, (16, 9), (1600, 900)), grid(3, (9, 16), (1600, 900))
    ((2, 2), (3, 1))
    """
    shapes = [(columns, math.ceil(count / columns)) for columns in range(count, 0, -1)]
    shapes = [(math.ceil(count / rows), rows) for _, rows in shapes]
    return max(shapes, key=lambda s: min(window[0] / s[0] / picture[0], window[1] / s[1] / picture[1]))


class Viewer:
    """Shows the newest picture of each stream, in a grid."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._count = self._announced = 1  # of tiles: as drawn, and as last read
        self._arrived: dict[int, tuple[pygame.Surface, bool]] = {}  # filled by the reading thread
        self._pictures: dict[int, pygame.Surface] = {}
        self._shape: Size = (640, 360)  # of the first video, which the window is fitted to
        self._fitted = False
        self._window: pygame.Window | None = None
        self._layout: tuple[int, int, Size] | None = None

    def read(self) -> None:
        pipe = sys.stdin.buffer
        while len(header := pipe.read(HEADER.size)) == HEADER.size:
            tile, self._announced, width, height, video = HEADER.unpack(header)
            if len(data := pipe.read(width * height * 3)) < width * height * 3:
                break
            self._arrived[tile] = pygame.image.frombuffer(data, (width, height), "RGB"), video
        os._exit(0)

    def run(self) -> None:
        while True:
            exposed = False
            for event in [pygame.event.wait(_REDRAW_MS), *pygame.event.get()]:
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key in (pygame.K_q, pygame.K_ESCAPE):
                    return
                exposed |= event.type in (pygame.WINDOWEXPOSED, pygame.WINDOWSIZECHANGED)
            fresh = list(self._arrived)
            if self._count != self._announced:
                self._count, self._layout = self._announced, None
            for tile in fresh:
                self._take(tile, *self._arrived.pop(tile))
            if self._window and (fresh or exposed):
                self._draw(self._window, None if exposed else fresh)

    def _take(self, tile: int, picture: "pygame.Surface", video: bool) -> None:
        self._pictures[tile] = picture
        if self._window is None:
            self._window = pygame.Window(self._title, self._window_size(), resizable=True)
        if video and not self._fitted:
            self._shape, self._fitted, self._layout = picture.size, True, None
            self._window.size = self._window_size()
            self._window.position = pygame.WINDOWPOS_CENTERED

    def _window_size(self) -> Size:
        """Return a size that fits every picture unscaled, if the screen allows, and is never tiny."""
        screen = pygame.display.get_desktop_sizes()[0]
        columns, rows = grid(self._count, self._shape, screen)
        width, height = columns * self._shape[0], rows * self._shape[1]
        most = _SCREEN_SHARE * min(screen[0] / width, screen[1] / height)
        scale = min(max(1, 480 / max(width, height)), most)
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def _draw(self, window: "pygame.Window", tiles: list[int] | None) -> None:
        """Draw these tiles, or all of them."""
        surface = window.get_surface()
        columns, rows = grid(self._count, self._shape, surface.size)
        width = max((surface.width + _GAP) // columns - _GAP, 1)
        height = max((surface.height + _GAP) // rows - _GAP, 1)
        if self._layout != (columns, rows, surface.size):
            self._layout, tiles = (columns, rows, surface.size), None
            if self._fitted:
                _say(f"tile {width} {height}")
        if tiles is None:
            surface.fill(_BACKGROUND)
        for tile in self._pictures if tiles is None else tiles:
            if tile >= self._count:  # its stream was removed
                continue
            cell = pygame.Rect(
                tile % columns * (width + _GAP), tile // columns * (height + _GAP), width, height
            )
            picture = self._pictures[tile]
            place = picture.get_rect().fit(cell)
            if max(abs(place.width - picture.width), abs(place.height - picture.height)) > 1:
                picture = pygame.transform.smoothscale(picture, place.size)  # it predates a resize
            surface.fill(_BACKGROUND, cell)
            surface.blit(picture, picture.get_rect(center=cell.center))
        window.flip()


def _say(line: str) -> None:
    print(line, flush=True)


if __name__ == "__main__":
    os.environ.update(PYGAME_HIDE_SUPPORT_PROMPT="1", SDL_VIDEO_X11_WMCLASS="streamproc")
    import pygame

    pygame.display.init()
    if pygame.display.get_driver() not in ("offscreen", "dummy"):  # what SDL picks when there is no display
        _say("ready")
        viewer = Viewer(sys.argv[1])
        threading.Thread(target=viewer.read, daemon=True).start()
        viewer.run()
        _say("quit")
        os._exit(0)  # the reading thread holds stdin's lock, which an orderly exit would wait for
