"""Opens containers with PyAV, finds their video, and reads a recording's frames."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import RawIOBase
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard

from streamproc.errors import SourceError
from streamproc.frames import Frame
from streamproc.host import usable_cores
from streamproc.sources.base import Demand
from streamproc.sources.decoding import Decoder
from streamproc.sources.recordings import Frames, Recording
from streamproc.sources.ring import Encoded, PacketRing, VideoTrack
from streamproc.sources.selecting import PacketSelector
from streamproc.sources.sound import SoundCollector
from streamproc.sources.timing import DEFAULT_FPS, SPLICE

log = logging.getLogger(__name__)

_PHOTO_BRANDS = ("heic", "heix", "mif1", "avif")  # FFmpeg gives each of their tiles as a video
_MOST_FPS = 2000  # more than a camera records in real time, so the header is wrong
_TEXT_FORMATS = ("tty", "bin", "xbin", "adf", "idf")  # FFmpeg would draw these as a terminal's screen
_INVENTED_TIMES = ("mpjpeg", "mjpeg", "jpeg_pipe", "image2", "h264", "hevc")  # FFmpeg assumes 25 fps
_INDEXED = ("mov", "matroska")  # a seek in these lands on a key frame
_TRUE_ORDER = (*_INDEXED, "mpegts", "flv")  # a packet of these says when its frame is shown
_MOST_THREADS = 6  # each holds a frame, and PyAV drops those that follow an error while it drains them
_LAST_FRAMES = 4  # damage in only so many last frames means that the file is cut off
_WORTH_A_SEEK = 30.0  # seconds
_SELF_CONTAINED = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,ogg,asf,mxf,gif,dhav,dv,ivf,"
    "h264,hevc,mjpeg,jpeg_pipe,yuv4mpegpipe"
)


def open_container(
    file: str | RawIOBase, options: dict[str, str], fetch: Callable[..., Any] | None = None
) -> InputContainer:
    """Open for reading. Tags in any encoding are let through, since they are never used.

    `fetch` gets the parts of an HLS playlist.
    """
    kind = "hls" if fetch else None  # FFmpeg would go by the URL's suffix
    if fetch or not isinstance(file, str):  # what a server sends may be a list of files for FFmpeg to open
        options = options | {"protocol_whitelist": "none"}
    return av.open(file, "r", kind, container_options=options, metadata_errors="replace", io_open=fetch)


def video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """The main video. If there is none, this closes the container and raises SourceError."""
    stream = container.streams.best("video")
    # The largest variant, as ffmpeg takes; the rest are not fetched.
    if container.format.name == "hls" and stream:
        stream = max(
            container.streams.video, key=lambda each: each.width * each.height if each.codec_context else 0
        )
        for other in (other for other in container.streams if other is not stream):
            other.discard = Discard.all
    if not isinstance(stream, av.VideoStream) or container.format.name in _TEXT_FORMATS:
        problem = "it holds no video"
    elif container.metadata.get("major_brand") in _PHOTO_BRANDS and len(container.streams.video) > 1:
        problem = "it is a HEIC or AVIF photo, so save it as a file whose name ends in .heic or .avif"
    elif stream.codec_context is None:
        problem = "its codec is one that PyAV cannot decode"
    else:
        return stream
    container.close()
    raise SourceError(f"cannot read {name}: {problem}")


def is_self_contained_video(path: Path) -> bool:
    """The check for an upload. FFmpeg goes by content, and some formats list other files for it to read."""
    try:
        with open_container(f"file:{path}", {"format_whitelist": _SELF_CONTAINED}) as container:
            video_stream(container, path.name)
    except (av.FFmpegError, SourceError):
        return False
    return True


def has_timestamps(container: InputContainer) -> bool:
    if container.format.name == "avi":  # it has no place for the order in which B frames are shown
        contexts = (stream.codec_context for stream in container.streams.video if stream.codec_context)
        return not any(each.name in ("h264", "hevc") and each.has_b_frames for each in contexts)
    return container.format.name not in _INVENTED_TIMES


def track_of(container: InputContainer, stream: av.VideoStream) -> VideoTrack:
    context = stream.codec_context
    return VideoTrack(context.name, context.extradata, has_timestamps(container), context)


def all_packets(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    with suppress(IndexError):  # PyAV's, at the very end, if a track has appeared since the start
        yield from container.demux()


def stamp_of(packet: "av.Packet[Any]", track: VideoTrack, otherwise: float) -> float:
    if track.timed and (pts := packet.pts) is not None and (unit := packet.time_base):
        return pts * unit.numerator / unit.denominator
    return otherwise


def open_video(
    file: str | RawIOBase,
    name: str,
    demand: Demand,
    ring: PacketRing,
    sound: bool = False,
    options: dict[str, str] | None = None,
    fetch: Callable[..., Any] | None = None,
) -> Recording:
    """A video with an end, in a file or a pipe or on a server."""
    try:
        container = open_container(file, options or {}, fetch)
    except av.FFmpegError as error:
        raise SourceError(f"cannot read {name}: {_why_not(error, name)}") from None
    stream, seekable = video_stream(container, name), isinstance(file, str) or file.seekable()
    if seekable:
        stream.thread_type = "AUTO"  # frame threads hold frames back, which a pipe's reader would feel
        stream.thread_count = min(usable_cores() + 1, _MOST_THREADS)
    rate = stream.average_rate if has_timestamps(container) else stream.codec_context.framerate
    fps, track = float(rate or stream.guessed_rate or DEFAULT_FPS), track_of(container, stream)
    seconds = (container.duration or 0) / av.time_base
    length = stream.frames or round(seconds * fps)
    if fps > _MOST_FPS and track.timed and seconds >= 1:  # the rate is wrong, but the timestamps are not
        fps, length = DEFAULT_FPS, stream.frames
    elif fps > _MOST_FPS:
        if not demand.retimed:
            log.warning(
                "%s claims %s frames a second, so it is timed at %g: give its true rate with --fps",
                name,
                f"{fps:,.0f}",
                DEFAULT_FPS,
            )
        fps, track.timed = DEFAULT_FPS, False
    longest_gap = SPLICE if container.format.name in ("mpegts", "mpeg", "hls") else math.inf
    frames = _read(
        container,
        stream,
        track,
        name,
        fps,
        demand,
        ring,
        seekable,
        SoundCollector(container if sound else None),
    )
    return Recording(frames, fps, length or None, longest_gap, encoded=True)


def _why_not(error: av.FFmpegError, name: str) -> str:
    if not isinstance(error, av.InvalidDataError | av.EOFError | av.ArgumentError):
        return str(error.strerror)
    if name.lower().endswith((".mp4", ".mov", ".m4v")):
        return "it is damaged, or was cut off before its index was written"
    return "it is damaged, or not a video (headerless frames need --raw WxH:FORMAT)"


def _read(
    container: InputContainer,
    stream: av.VideoStream,
    track: VideoTrack,
    name: str,
    fps: float,
    demand: Demand,
    ring: PacketRing,
    seekable: bool,
    sound: SoundCollector,
) -> Frames:
    """Every frame that is wanted and can be decoded."""
    kind = container.format.name.partition(",")[0]
    # The codec's pixel aspect may change on the way, as in television. The container may overrule it.
    overruled = stream.sample_aspect_ratio != stream.codec_context.sample_aspect_ratio
    decoder = Decoder(stream.codec_context, track.timed, stream.sample_aspect_ratio if overruled else None)
    timed = track.timed and not demand.retimed
    selector = PacketSelector(decoder, demand, name, live=False, by_stamps=kind in _TRUE_ORDER and timed)
    may_seek = seekable and kind in _INDEXED and timed
    left_at = -math.inf
    stamp, reached, end, cut = -1 / fps, -math.inf, 0, False
    with container:
        try:
            for packet in all_packets(container):
                if packet.pts is not None and packet.time_base:  # the sound may outlast the picture
                    reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                if packet.stream is not stream or not packet.size:
                    sound.hear(packet)
                    continue
                stamp, end = stamp_of(packet, track, stamp + 1 / fps), (packet.pos or 0) + packet.size
                ring.add(
                    encoded := sound.attach(Encoded(packet, track, stamp, packet.is_keyframe, packet.size))
                )
                for item in selector.feed(encoded):  # a seek may land where we have been
                    if not (isinstance(item, Frame) and selector.shown <= left_at):
                        yield item
                if may_seek and demand.skip > _WORTH_A_SEEK and stream.time_base:
                    may_seek, left_at = False, selector.shown
                    target = left_at + demand.skip - 2  # frames just before a key frame need the one before
                    yield from selector.jump(0)
                    container.seek(int(target / stream.time_base), stream=stream)
        except av.FFmpegError:
            cut = True
        yield from selector.finish()
        promised = ((container.duration or 0) + min(container.start_time or 0, 0)) / av.time_base
        cut |= -math.inf < reached < promised - 0.1 - 2 / fps
        cut |= container.format.name == "yuv4mpegpipe" and end < (container.size or 0)
    if not decoder.count:
        raise SourceError(f"cannot read {name}: it holds no frame that can be decoded")
    if decoder.first_damage is not None and decoder.count - decoder.first_damage > _LAST_FRAMES:
        return f"{name} is damaged: used the {decoder.count} frames that could be decoded"
    if cut or decoder.first_damage is not None:
        return f"{name} is cut off: used the {decoder.count} frames that are there"
    return None
