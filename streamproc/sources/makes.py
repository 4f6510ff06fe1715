"""Where the cameras of some makes have their streams, and addresses put together from a host and a login."""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from streamproc.errors import ArgumentError
from streamproc.frames import Size

_HOST = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>[0-9]{1,5}))?")
_USUAL_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "rtmp": 1935, "rtmps": 443}
SCHEMES = tuple(_USUAL_PORTS)  # those with which a camera is only asked for its video
MOST_CHANNELS = 256


class Make(NamedTuple):
    """`paths` has a main stream's and a substream's for each firmware, the newest first."""

    title: str
    paths: tuple[tuple[str, str | None], ...]
    user: str  # that a new camera has
    advice: str = ""
    scheme: str = "rtsp"
    port: int | None = None

    @property
    def has_channels(self) -> bool:
        return "{channel" in self.paths[0][0]

    def address(self, host: str, path: str, channel: int, small: str = "") -> str:
        """The URL without a login. `host` is as a person types it, or copies it from a browser."""
        host = re.sub(r"^https?://|/.*$", "", host.strip(), flags=re.IGNORECASE)
        if not (found := _HOST.fullmatch(host)) or int(found["port"] or 0) > 65535:
            raise ArgumentError("give the camera's address on your network, such as 192.168.1.20")
        port = f":{self.port}" if self.port and not found["port"] else ""
        return f"{self.scheme}://{host}{port}{path.format(channel=channel, small=small)}"


MAKES = {
    "reolink": Make(  # its article "Introduction to RTSP"
        "Reolink",
        (
            ("/Preview_{channel:02}_main", "/Preview_{channel:02}_sub"),
            ("/h264Preview_{channel:02}_main", "/h264Preview_{channel:02}_sub"),
        ),
        "admin",
        "Turn on RTSP in the camera's network settings. Most battery cameras do not have it.",
    ),
    "hikvision": Make(  # its ISAPI guide: 100 times the channel, plus 1 or 2
        "Hikvision",
        (
            ("/Streaming/Channels/{channel}01", "/Streaming/Channels/{channel}02"),
            ("/ISAPI/Streaming/channels/{channel}01", "/ISAPI/Streaming/channels/{channel}02"),
        ),
        "admin",
    ),
    "dahua": Make(  # its HTTP API, under "GetStream"
        "Dahua or Amcrest",
        (("/cam/realmonitor?channel={channel}&subtype=0", "/cam/realmonitor?channel={channel}&subtype=1"),),
        "admin",
    ),
    "tapo": Make(  # TP-Link's FAQ 2680
        "Tapo",
        (("/stream1", "/stream2"),),
        "",
        "Use the camera account from the Tapo app's advanced settings, and not your TP-Link login.",
    ),
    "axis": Make(  # VAPIX, "RTSP endpoints". It scales its one stream to any size that is asked for
        "Axis", (("/axis-media/media.amp", "/axis-media/media.amp?resolution={small}"),), "root"
    ),
    "esp32": Make(  # Espressif's CameraWebServer example
        "ESP32-CAM",
        (("/stream", None),),
        "",
        "It serves one viewer at a time, so close its own page first.",
        scheme="http",
        port=81,
    ),
}


def small_size(main: Size) -> str | None:
    """A substream's size of the same shape. For another shape, a camera would cut the picture.

    >>> small_size((1920, 1080)), small_size((2592, 1944)), small_size((2048, 2048))
    ('640x360', '640x480', None)
    """
    return next((f"640x{high}" for high in (360, 400, 480) if abs(640 * main[1] / main[0] - high) < 4), None)


def recognised(url: str) -> tuple[str, int] | None:
    """The make and the channel of a main stream's address.

    >>> recognised("rtsp://admin:pw@cam/Streaming/Channels/301"), recognised("rtsp://cam/live")
    (('hikvision', 3), None)
    """
    parts = urlsplit(url)
    place = parts.path + (f"?{parts.query}" if parts.query else "")
    for name, make in MAKES.items():
        for main, _ in make.paths if make.scheme == parts.scheme else ():
            pattern = "([0-9]{1,3})".join(map(re.escape, re.split(r"\{channel.*?\}", main)))
            if found := re.fullmatch(pattern, place):
                return name, int(found[1]) if found.groups() else 1
    return None


def origin(url: str) -> tuple[str, str, int]:
    """Who is given a URL's login: its scheme, host and port."""
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _USUAL_PORTS.get(parts.scheme, 0)


def login_of(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return unquote(parts.username or ""), unquote(parts.password or "")


def with_login(url: str, user: str, password: str) -> str:
    """The URL with this login in place of its own.

    >>> with_login("rtsp://old@cam:554/a?b", "admin", "p@ss/1")
    'rtsp://admin:p%40ss%2F1@cam:554/a?b'
    """
    scheme, _, rest = url.partition("://")
    rest = rest[len(login) + 1 :] if (login := urlsplit(url).netloc.rpartition("@")[0]) else rest
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    return f"{scheme}://{login}{rest}"
