"""What a 1080p security camera would send: 15 fps, 4 Mbit/s, a key frame every two seconds, sensor noise."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from streamproc.host import cache_folder
from tests.support import SHARED

FPS, INTERVAL, SIZE = 15, 2, (1920, 1080)
CODECS = {
    "H.264": ("libx264", "veryfast", "x264-params", "bframes=0"),
    "H.264, B frames": ("libx264", "veryfast", "x264-params", "bframes=2"),
    "H.265": ("libx265", "ultrafast", "x265-params", "bframes=0:log-level=none"),
    "H.265, B frames": ("libx265", "ultrafast", "x265-params", "bframes=2:log-level=none"),
}
STAYS = [63, 32, 71, 34, 67, 33]  # frames of the empty room and of a visitor in turn, each over an interval


def pictures(video: str, start: float, end: float) -> list[np.ndarray]:
    with av.open(SHARED / "data/video" / video) as file:
        frames = (frame for frame in file.decode(video=0) if frame.time >= start)
        return [
            f.to_ndarray(format="rgb24")
            for f in islice(frames, round((end - start) * file.streams.video[0].average_rate))
        ]


def rooms() -> dict[str, list[np.ndarray]]:
    return {"empty": pictures("visitors.mp4", 1, 3), "visitor": pictures("visitors.mp4", 100, 102)}


def scene(name: str) -> Iterator[np.ndarray]:
    if name == "busy":  # two cars pass, over and over
        return islice(cycle(pictures("cars.mp4", 14, 18)), 8 * FPS)
    empty, visitor = (frames[0] for frames in rooms().values())
    if name == "still":
        return iter([empty] * 8 * FPS)
    return (room for room, frames in zip(cycle([empty, visitor]), STAYS) for _ in range(frames))


def footage(name: str, codec: str) -> Path:
    """Encoding takes minutes, so it is kept in the cache folder."""
    encoder, preset, key, settings = CODECS[codec]
    path = cache_folder() / "benchmarks" / f"{name}-{encoder}-{settings[8]}.mp4"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rng, part = np.random.default_rng(0), path.with_suffix(".part.mp4")
        grain = rng.normal(0, 3, (2 * SIZE[1], SIZE[0])).astype(np.int16)
        settings += f":keyint={FPS * INTERVAL}:min-keyint={FPS * INTERVAL}:scenecut=0"
        settings += ":vbv-maxrate=4000:vbv-bufsize=4000"
        with av.open(part, "w") as file:
            options = {"preset": preset, key: settings}
            stream = file.add_stream(encoder, FPS, options, width=SIZE[0], height=SIZE[1], bit_rate=4_000_000)
            for rgb in scene(name):
                yuv = cv2.cvtColor(cv2.resize(rgb, SIZE), cv2.COLOR_RGB2YUV_I420)
                yuv[: SIZE[1]] = (yuv[: SIZE[1]] + grain[rng.integers(SIZE[1]) :][: SIZE[1]]).clip(0, 255)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(yuv, "yuv420p")))
            file.mux(stream.encode())
        part.rename(path)
    return path
