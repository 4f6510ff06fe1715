"""Encoded video in which each frame shows its own number, so that a test can tell which it was given."""

import av
import numpy as np

from tests.support.scenes import BLUE, RED, stripes

FPS = 10
CODECS = {
    "h264": ("libx264", "x264-params", "bframes=0"),
    "h264-b": ("libx264", "x264-params", "bframes=3:b-adapt=0"),
    "h264-open": ("libx264", "x264-params", "bframes=3:b-adapt=0:open-gop=1"),
    "h265": ("libx265", "x265-params", "log-level=none:bframes=0"),
    "h265-b": ("libx265", "x265-params", "log-level=none:bframes=3:b-adapt=0"),  # an open GOP, by default
    "intra-refresh": ("libx264", "x264-params", "bframes=0:intra-refresh=1"),
}


def scene(colour, number, size=(192, 128)):
    """The number is in binary along the bottom, below WATCHED."""
    rgb = stripes(colour, size=size)
    rgb[-16:, :160] = np.repeat([255 * (number >> bit & 1) for bit in range(10)], 16)[:, None]
    return rgb


WATCHED = {"scene": [0, 0, 192, 96]}


def number_on(frame):
    return sum(int(frame.planes[0][-8, 16 * bit + 8] > 128) << bit for bit in range(10))


def write_footage(path, colours, codec="h264", interval=10, size=(192, 128), fps=FPS):
    """`interval` is in frames."""
    with av.open(path, "w") as container:
        if codec == "mjpeg":
            stream = container.add_stream("mjpeg", fps, pix_fmt="yuvj420p")
        else:
            name, key, settings = CODECS[codec]
            options = {key: f"{settings}:keyint={interval}:min-keyint={interval}:scenecut=0", "crf": "20"}
            stream = container.add_stream(name, fps, options | {"preset": "veryfast"})
        stream.width, stream.height = size
        for number, colour in enumerate(colours):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene(colour, number, size))))
        container.mux(stream.encode())
    return path


def visit(before, during, after):
    return [RED] * before + [BLUE] * during + [RED] * after
