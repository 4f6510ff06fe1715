"""One H.264 file that stays playable whenever its writing ends."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from streamproc.events import Picture, Rgb
from streamproc.frames import Size
from streamproc.images import fitted, resized

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}

TICK = Fraction(1, 90_000)
_FRAGMENT_MS = 200  # about the most that a crash loses
KEYFRAME_SECONDS = 2
_BT709 = 1  # ITU-T H.273's code, for the matrix, the primaries and the transfer alike


class VideoFile:
    """Starts at its first picture's time and size. Methods raise OSError or av.FFmpegError.

    An MP4 is written as self-contained fragments. If `indexed`, closing turns it into an ordinary MP4, which
    more players can seek in; until then the index grows in memory, so that is not for endless recordings.
    """

    def __init__(self, path: Path, first: Picture, fps: float, indexed: bool) -> None:
        self.path, self.start, self.latest = path, first.time, first.time
        height, width = first.rgb.shape[:2]
        self._size = even((width, height))
        self._pts, self._duration = -1, round(1 / (fps * TICK))
        self._header_bytes = self._whole_bytes = 0
        self._reformatter = VideoReformatter()
        format = CONTAINERS[path.suffix.lower()]
        options = _muxer_options(format, indexed)
        self._container = av.open(f"file:{path}", "w", format, container_options=options)
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        self._stream.time_base = TICK
        prepare_h264(self._stream.codec_context, self._size, fps)

    @property
    def holds_video(self) -> bool:
        """Whether any frame has reached the file."""
        return self._whole_bytes > self._header_bytes

    def add(self, picture: Picture) -> None:
        """Encode a picture at its own time, so that dropped frames leave gaps."""
        frame = to_yuv(self._reformatter, picture.rgb, self._size)
        self._pts = max(round((picture.time - self.start) / TICK), self._pts + 1)
        frame.pts, frame.time_base, self.latest = self._pts, TICK, picture.time
        for packet in self._stream.encode(frame):
            packet.duration = self._duration
            self._container.mux(packet)
        self._whole_bytes = self.path.stat().st_size
        self._header_bytes = self._header_bytes or self._whole_bytes

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()

    def abandon(self) -> None:
        """After a failed write: cut the file back to its last whole fragment, or remove it if it has none."""
        with suppress(OSError, av.FFmpegError):
            self._container.close()
        with suppress(OSError):
            if self.holds_video:
                with self.path.open("r+b") as file:
                    file.truncate(self._whole_bytes)
            elif self.path.is_file():
                self.path.unlink()


def even(size: Size) -> Size:
    """4:2:0 has no odd sizes."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


def prepare_h264(codec: av.VideoCodecContext, size: Size, fps: float) -> None:
    """Set up x264 for the frames of `to_yuv`. With `zerolatency`, it holds no frame back."""
    preset = "superfast" if size[0] * size[1] <= 640 * 480 else "ultrafast"
    codec.options = {"preset": preset, "tune": "zerolatency", "crf": "23"}
    codec.width, codec.height = size
    codec.pix_fmt, codec.gop_size, codec.time_base = "yuv420p", max(round(KEYFRAME_SECONDS * fps), 1), TICK
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    codec.color_range = ColorRange.MPEG


def to_yuv(reformatter: VideoReformatter, rgb: Rgb, size: Size) -> av.VideoFrame:
    return reformatter.reformat(
        av.VideoFrame.from_numpy_buffer(_framed(rgb, size), "rgb24"),
        format="yuv420p",
        dst_colorspace=Colorspace.ITU709,
        dst_color_range=ColorRange.MPEG,
    )


def _muxer_options(format: str, indexed: bool) -> dict[str, str]:
    if format == "matroska":
        return {"flush_packets": "1", "cluster_time_limit": str(_FRAGMENT_MS)}
    ending = "hybrid_fragmented" if indexed else "skip_trailer"
    return {
        "flush_packets": "1",
        "movflags": f"frag_keyframe+empty_moov+default_base_moof+{ending}",
        "frag_duration": str(_FRAGMENT_MS * 1000),
    }


def _framed(rgb: Rgb, size: Size) -> Rgb:
    """The picture at the file's size: an odd side repeats its edge, and another shape gets black bars."""
    height, width = rgb.shape[:2]
    if (width, height) == size:
        return rgb
    border = cv2.BORDER_REPLICATE
    if even((width, height)) != size:
        width, height = fitted((width, height), size)
        rgb, border = resized(rgb, (width, height)), cv2.BORDER_CONSTANT
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    padded = cv2.copyMakeBorder(rgb, top, size[1] - height - top, left, size[0] - width - left, border)
    return padded.astype("uint8", copy=False)
