"""A V4L2 camera as a source, and the list of those attached."""

import errno
import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from streamproc.errors import SourceError
from streamproc.frames import Frame
from streamproc.frames.buffers import Bytes
from streamproc.sources.base import SourceOptions, Undecoded
from streamproc.sources.faults import Lost
from streamproc.sources.live import Link, LiveSource
from streamproc.sources.ring import PacketRing, VideoTrack
from streamproc.sources.v4l2.device import Device, NotACamera
from streamproc.sources.v4l2.formats import JPEG_FORMATS, BufferLayout, format_name
from streamproc.sources.v4l2.modes import Camera, choose_mode

log = logging.getLogger(__name__)

_LINKS = Path("/dev/v4l")
_POLL = 0.1  # seconds between checks of whether to stop
_SPARED = 1.0  # seconds for which MJPEG that does arrive may give nothing, since none of it is wanted


class V4L2Source(LiveSource):
    """Gives frames in the camera's own format, lent from the driver's buffers."""

    lends = exclusive = True

    def __init__(self, options: SourceOptions, path: str) -> None:
        super().__init__(options)
        self.name = path
        self._links: list[Path] = []  # the symbolic links that led to the camera when it first worked

    def _connect(self) -> Link:
        try:
            with Device(self._path()) as device, self._explained(device):
                frames_in = self._frames_in(self._set_up(device))
                device.start()
                last = time.monotonic()
                while not self._stop.is_set():
                    if read := device.read(_POLL):
                        for item in frames_in(*read):
                            yield item
                            last = time.monotonic()
                    quiet = time.monotonic() - last - (_SPARED if self.ring and read else 0)
                    if quiet > self._patience:
                        raise Lost(f"{self.name} has sent no frame for {self._patience:g} s")
        except OSError as error:
            unplugged = self._has_worked and error.errno in (errno.ENODEV, errno.ENOENT)
            raise SourceError(f"{self.name} is unplugged" if unplugged else _why(self.name, error)) from None

    def _path(self) -> str:
        """The path to open. It is a stable link if possible, since replugging may renumber the cameras."""
        if not self._has_worked:
            self._links = [link for link in _stable_links() if str(link.resolve()) == self.name]
        return str(next(filter(Path.exists, self._links), self._links[0])) if self._links else self.name

    @contextmanager
    def _explained(self, device: Device) -> Iterator[None]:
        """Explain the errors of loopback and libcamera devices, which do not name their cause."""
        try:
            yield
        except (OSError, SourceError) as error:
            if device.is_loopback and (isinstance(error, OSError) or not any(device.modes())):
                raise Lost(f"nothing is writing to the loopback device {self.name}") from None
            if device.needs_libcamera and not self._has_worked:
                raise SourceError(
                    f"{self.name} works only through libcamera, as a Raspberry Pi's ribbon camera does: "
                    "pipe it in from rpicam-vid, as docs/sources.md shows under Pipes"
                ) from None
            raise

    def _frames_in(
        self, layout: BufferLayout
    ) -> Callable[[Sequence[Bytes], float], Iterable[tuple[Frame | Undecoded, float]]]:
        """The function that turns a frame's buffers, and the time of its capture, into items."""
        self.ring, self.lends = None, layout.code not in JPEG_FORMATS
        if self.lends:
            return lambda buffers, clock: [(frame, clock)] if (frame := layout.frame(buffers)) else []
        from streamproc.sources.receiving import PacketReceiver, picture_packet

        receiver, track = PacketReceiver(self.demand, self.name), VideoTrack("mjpeg")
        self.ring = ring = PacketRing()

        def decode(buffers: Sequence[Bytes], clock: float) -> Iterable[tuple[Frame | Undecoded, float]]:
            ring.add(packet := picture_packet(buffers[0].tobytes(), track, clock))
            return receiver.items(packet)

        return decode

    def _set_up(self, device: Device) -> BufferLayout:
        layout, options = device.layout(), self._options
        modes = list(device.modes(brief=True))
        code, size, fps = choose_mode(self.name, modes, options, (layout.code, layout.size))
        if (code, size) != (layout.code, layout.size):  # otherwise keep what was set up, padding included
            device.set_format(code, size)
            layout = device.layout()
        if layout.code != code or options.size not in (None, layout.size):
            raise SourceError(
                f"{self.name} does not offer {size[0]}x{size[1]} {format_name(code)}; "
                f"its nearest is {layout.size[0]}x{layout.size[1]} {format_name(layout.code)}"
            )
        self.fps = device.set_rate(fps)
        is_as_asked = not options.fps or math.isclose(self.fps or 0, options.fps, rel_tol=0.01)
        if not (is_as_asked or self._has_worked):
            actual = f"{self.fps:.4g}" if self.fps else "its own rate"
            log.warning("%s does not offer %g fps, and runs at %s", self.name, options.fps, actual)
        return layout


def _why(path: str, error: OSError) -> str:
    match error.errno:
        case errno.ENOENT | errno.ENODEV | errno.ENXIO:
            return f"no camera at {path}: `streamproc cameras` lists them, and `streamproc demo` needs none"
        case errno.EACCES | errno.EPERM:
            return f"no permission to use {path}: add your user to the `video` group, and log in again"
        case errno.EBUSY:
            return f"{path} is busy: another program is using it (`fuser -v {path}` names it)"
        case errno.ENOSPC:
            return f"{path} lacks USB bandwidth: ask for a smaller size or rate, or use another port"
    return f"cannot capture from {path}: {error.strerror}"


def _stable_links() -> list[Path]:
    return [link for kind in ("by-path", "by-id") for link in sorted((_LINKS / kind).glob("*"))]


def v4l2_cameras() -> list[Camera]:
    """Every node that captures video. Asking does not disturb a program that is using one."""
    stable = {str(link.resolve()): str(link) for link in _stable_links()}
    numbers = (node.name.removeprefix("video") for node in Path("/dev").glob("video*"))
    cameras = []
    for index in sorted(int(number) for number in numbers if number.isdigit()):
        path = f"/dev/video{index}"
        try:
            with Device(path) as device:
                cameras.append(Camera(index, path, device.card, tuple(device.modes()), stable.get(path)))
        except NotACamera:  # most webcams have a second node, for metadata
            continue
        except OSError as error:
            cameras.append(Camera(index, path, "", (), stable.get(path), _why(path, error)))
    return cameras
