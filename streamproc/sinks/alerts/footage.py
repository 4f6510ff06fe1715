"""Video for clips: a camera's packets written to a file as they are, and packets for a camera with none."""

import io
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate, groupby
from pathlib import Path

import av
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from streamproc.events import Rgb
from streamproc.frames import Descriptor, Orientation
from streamproc.images import with_square_pixels
from streamproc.sinks.video_file import KEYFRAME_SECONDS, TICK, even, prepare_h264, to_yuv
from streamproc.sources.ring import Encoded, PacketRing, VideoTrack

# The codecs that are copied, each with the file that most players take it in.
_SUFFIXES = {
    **dict.fromkeys(["h264", "hevc", "av1", "vp9", "mpeg4"], ".mp4"),
    **dict.fromkeys(["mjpeg", "mpeg2video"], ".mkv"),
    "vp8": ".webm",
}
_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".webm": "webm"}
_ONE = 1 << 16  # in a display matrix


@cache
def _codec(decoder: str) -> str:
    return av.Codec(decoder, "r").canonical_name


def suffix_for(track: VideoTrack) -> str | None:
    """None for a codec that no usual file would hold."""
    return _SUFFIXES.get(_codec(track.codec))


def parts(packets: Sequence[Encoded]) -> list[list[Encoded]]:
    """The runs that can each be one file. A camera may come back with another size or codec."""

    def kind(packet: Encoded) -> object:
        track, picture = packet.track, packet.track.descriptor
        shape = picture and (picture.size, picture.orientation, picture.pixel_aspect)
        return track.codec, track.extradata, shape

    runs = [list(run) for _, run in groupby(packets, kind)]
    # Frames that are shown before the first key frame depend on earlier ones, which are not there.
    return [
        [p for p in run if p.time >= run[0].time] for run in runs if run[0].key and suffix_for(run[0].track)
    ]


def write_copy(path: Path, suffix: str, packets: Sequence[Encoded]) -> None:
    """Write one of `parts`, with nothing decoded. It raises OSError."""
    options = {"movflags": "faststart"} if suffix == ".mp4" else {}  # so that a browser plays it as it loads
    try:
        with av.open(f"file:{path}", "w", _FORMATS[suffix], container_options=options) as container:
            stream = _add_stream(container, packets[0].track)
            for each, (shown, decoded, length) in zip(packets, _ticks(packets), strict=True):
                packet = av.Packet(each.packet)  # the same bytes; the ring's own packet must not change
                packet.pts, packet.dts, packet.duration, packet.time_base = shown, decoded, length, TICK
                packet.stream, packet.is_keyframe = stream, each.key
                container.mux_one(packet)
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error


def _add_stream(container: av.container.OutputContainer, track: VideoTrack) -> av.VideoStream:
    """PyAV opens an encoder for a new stream, which would replace the codec's header, but not for a copy."""
    assert track.descriptor
    with av.open(io.BytesIO(), "w", "matroska") as scratch:
        template = scratch.add_stream(_codec(track.codec))
        assert isinstance(template, av.VideoStream)
        stream = container.add_stream_from_template(template, opaque=True)
    stream.width, stream.height = track.descriptor.size
    stream.codec_context.extradata, stream.time_base = track.extradata, TICK
    if (aspect := track.descriptor.pixel_aspect) != 1:
        stream.codec_context.sample_aspect_ratio = Fraction(aspect).limit_denominator(1000)
    if _codec(track.codec) == "hevc":
        stream.codec_tag = "hvc1"  # Apple's players take no other
    if (orientation := track.descriptor.orientation) is not Orientation.TOP_LEFT:
        transposes, mirrors_x, mirrors_y = orientation.moves
        x, y = -_ONE if mirrors_x else _ONE, -_ONE if mirrors_y else _ONE
        a, b, c, d = (0, y, x, 0) if transposes else (x, 0, 0, y)
        stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
    return stream


def _ticks(packets: Sequence[Encoded]) -> list[tuple[int, int, int]]:
    """When each is shown and decoded, and for how long. A camera's own decoding times are often missing."""
    order = sorted(range(len(packets)), key=lambda number: packets[number].time)
    times = (round((packets[number].time - packets[0].time) / TICK) for number in order)
    rising = list(accumulate(times, lambda before, now: max(now, before + round(0.001 / TICK))))
    shown = dict(zip(order, rising, strict=True))
    delay = max(rising[number] - shown[number] for number in order)
    ends = [*rising[1:], 2 * rising[-1] - rising[-2] if len(rising) > 1 else round(1 / TICK)]
    return [(shown[n], rising[n] - delay, ends[n] - rising[n]) for n in range(len(packets))]


class Encoder:
    """Fills a ring of its own with H.264, which takes a hundredth of the memory that the frames would."""

    def __init__(self, fps: float | None) -> None:
        self.ring, self._fps = PacketRing(), fps if fps and 0.01 <= fps <= 1000 else 30.0
        self._codec: av.VideoCodecContext | None = None
        self._reformatter = VideoReformatter()

    def add(self, rgb: Rgb, time: float, pixel_aspect: float = 1.0) -> None:
        rgb = with_square_pixels(rgb, pixel_aspect)
        size = even((rgb.shape[1], rgb.shape[0]))
        if self._codec is None or (self._codec.width, self._codec.height) != size:
            self._codec = av.CodecContext.create("libx264", "w")
            self._codec.framerate = Fraction(self._fps).limit_denominator(1001)
            prepare_h264(self._codec, size, self._fps)
            self._track = VideoTrack("h264", timed=True, descriptor=Descriptor(size), offset=0.0)
            self._pts, self._key_at = -1, time
        frame = to_yuv(self._reformatter, rgb, size)
        frame.pts = self._pts = max(round(time / TICK), self._pts + 1)
        if time - self._key_at >= KEYFRAME_SECONDS:  # the encoder counts frames, which may come slowly
            frame.pict_type = PictureType.I
        for packet in self._codec.encode(frame):
            self._key_at = time if packet.is_keyframe else self._key_at
            self.ring.add(encoded := Encoded(packet, self._track, time, packet.is_keyframe, packet.size))
            encoded.track.offset = 0.0  # after a jump in time, the ring has given it a new track
