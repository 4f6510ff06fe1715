"""A URL as a source: a live stream, a snapshot that is polled, or a file on a web server."""

import logging
import threading
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from io import RawIOBase
from itertools import chain, islice
from typing import Any

import av

from streamproc.errors import SourceError
from streamproc.frames import Descriptor
from streamproc.sources.addresses import checked_url
from streamproc.sources.arrivals import PacketQueue
from streamproc.sources.base import Item, SourceOptions
from streamproc.sources.downloads import Download
from streamproc.sources.faults import Lost, NoVideoThere, ServerBusy
from streamproc.sources.ffmpeg import explained, ffmpeg_options, root_cause
from streamproc.sources.files import Captures, RecordedSource
from streamproc.sources.http import PATIENCE, HttpClient, Response
from streamproc.sources.live import SILENCE, Link, LiveSource
from streamproc.sources.mjpeg import MOST_BYTES, START, pictures_in
from streamproc.sources.options import TAGS, allow_only
from streamproc.sources.playlists import PlaylistFetcher
from streamproc.sources.receiving import PacketReceiver, picture_packet
from streamproc.sources.ring import Encoded, PacketRing, VideoTrack
from streamproc.sources.sound import SoundCollector
from streamproc.sources.timing import SPLICE, Pacer, Timeline
from streamproc.sources.transport import TrackKeeper
from streamproc.sources.trust import TlsPolicy
from streamproc.sources.tunnel import tunnel
from streamproc.sources.videos import all_packets, open_container, stamp_of, track_of, video_stream

log = logging.getLogger(__name__)

_LONGEST_GOP = 600.0  # seconds that packets may arrive with no key frame
_UNDECODABLE = 45.0  # seconds that they may arrive after one, without giving a picture
_SLOWEST = 120.0  # seconds between frames, up to which a slow stream's pace is learnt
_RETRY = 0.5  # seconds until a snapshot that has failed is asked for again
_CROWDED_START = 10.0  # seconds in which many cameras that start together may skip frames with no warning
_ONE_THREAD_PIXELS = 4_200_000  # a larger picture gets a decoding thread for each core

_STILLS = {"image/webp": "webp", "image/bmp": "bmp"}  # besides JPEG and PNG, which their bytes give away

Packets = Iterator[Encoded]


class _IsFile(Exception):
    """The URL has turned out to be a file's. `playlist` says whether it is a finished HLS playlist."""

    def __init__(self, playlist: bool = False) -> None:
        self.playlist = playlist


class NetworkSource(LiveSource):
    """Reads a URL as a live source. If its response shows that it is a file, it is read as a file instead."""

    def __init__(self, options: SourceOptions) -> None:
        super().__init__(options)
        self._url, self.fps = checked_url(str(options.uri)), options.fps
        self._tls = TlsPolicy(self._url, options)
        self._ffmpeg = ffmpeg_options(self._url, options, self._tls)
        self._client = HttpClient(self._url, self._tls) if self._url.startswith("http") else None
        self._packets = PacketRing()
        self._file: _RemoteFile | None = None
        self._response: Response | None = None  # the response that is being received
        self._polled = False
        self._pace = 0.0  # seconds that a slow stream is taken to need for each frame
        self._warned: set[str] = set()

    def open(self) -> Descriptor | None:
        try:
            descriptor = super().open()
        except _IsFile as found:
            return self._open_file(found)
        if descriptor:
            kind, more = ("a snapshot", ["loop"]) if self._polled else ("a live stream", [])
            allow_only(self._options, kind, *TAGS, "fps", "realtime", "ca", "fingerprint", *more)
        return descriptor

    def captures(self, stop: threading.Event) -> Iterator[Item]:
        try:
            yield from () if self._file else super().captures(stop)
        except _IsFile as found:  # its server was not up at the start
            self._open_file(found)
        if self._file:
            yield from self._file.captures(stop)

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()

    def _open_file(self, found: _IsFile) -> Descriptor | None:
        assert self._client
        self._file = file = _RemoteFile(self._options, self._client, self._ffmpeg if found.playlist else None)
        self.demand.retimed, file.demand = file.demand.retimed, self.demand
        descriptor = file.open()
        self.live, self.fps, self.length, self.ring = file.live, file.fps, file.length, file.ring
        self.recorded = self._options.recorded
        return descriptor

    def _connect(self) -> Link:
        """Another thread receives the packets. This one decodes them, and notices silence or a stop."""
        receiver, self.ring = PacketReceiver(self.demand, self.name), self._packets
        try:
            with closing(PacketQueue(self._receive, self._packets)) as arrivals:
                yield from self._decode(arrivals, receiver)
        except Lost:
            yield from receiver.finish()
            raise
        finally:
            if self._response:
                self._response.hang_up()

    def _decode(self, arrivals: PacketQueue, receiver: PacketReceiver) -> Link:
        last_item = began = time.monotonic()  # decoding begins at the first key frame
        has_said = False
        outdated = 0  # the packets still to be taken that came before anyone wanted a frame
        warns_from = 0.0
        while not self._stop.is_set():
            try:
                if resumed := self._paused_until():
                    taken, outdated, last_item = None, arrivals.pause(resumed), time.monotonic()
                else:
                    taken = arrivals.take(skips=not self.demand.lossless, awaits_key=receiver.awaits_key)
            except EOFError:
                raise Lost(f"{self.name} has ended") from None
            if not taken:
                patience = max(self._patience, self._pace)
                patience += PATIENCE if self._polled or not arrivals.received else 0
                if arrivals.silence > patience:
                    if arrivals.received == 1 and not self._polled:  # it may only be slow
                        self._pace = min(2 * patience, _SLOWEST)
                    raise Lost(f"{self.name} has sent no video for {patience:g} s")
            elif taken[1] and not taken[0].track.all_keys:
                if not outdated and time.monotonic() >= warns_from:
                    self._warn_once("%s is not decoded as fast as it arrives, so frames are skipped")
            elif arrivals.clock.is_slipping:
                self._warn_once(
                    "%s arrives more slowly than its timestamps run. Unless its clock is wrong, the network "
                    "is too slow for it, and results are older than they say: lower its bit rate"
                )
            if taken and not outdated:
                self.demand.turns.count(taken[1])
            for item in receiver.items(*taken) if taken else ():
                if outdated and self.demand.turns.crowded:  # it may never reach the present
                    outdated, warns_from = 0, time.monotonic() + _CROWDED_START
                if not outdated:
                    yield item
                last_item = time.monotonic()
            outdated = max(0, outdated - 1 - taken[1]) if taken else outdated
            waited = time.monotonic() - last_item
            if arrivals.received and arrivals.needs_key:  # a new connection would only start the wait again
                if waited > SILENCE and not has_said:
                    has_said = True
                    log.warning("%s is connected, and waiting for a key frame", self.name)
                if waited > _LONGEST_GOP:
                    raise Lost(f"{self.name} has sent no key frame for {_LONGEST_GOP:g} s")
                began = time.monotonic()
            elif min(waited, time.monotonic() - began) > _UNDECODABLE + max(self._patience, self._pace):
                raise Lost(f"{self.name} sends nothing that can be decoded")

    def _paused_until(self) -> threading.Event | None:
        """What decoding waits for, if nobody wants frames just now, as while the model loads."""
        return self._wanted if self._has_worked and not self._wanted.is_set() else None

    def _warn_once(self, message: str) -> None:
        if message not in self._warned and self._wanted.is_set():
            self._warned.add(message)
            log.warning(message, self.name)

    def _receive(self, stop: threading.Event) -> Packets:
        with explained(self._url, self.name, self._tls):
            if self._client:
                yield from self._from_http(self._client, stop)
            elif self._tls.pin and self._url.startswith(("rtsps", "rtmps")):
                errors: list[SourceError] = []
                with root_cause(errors), tunnel(self._url, self.name, self._tls, errors) as url:
                    yield from self._demux(url, stop)
            else:
                yield from self._demux(self._url, stop)

    def _from_http(self, client: HttpClient, stop: threading.Event) -> Packets:
        """Cameras miss a snapshot now and then, so a failure counts only once it has lasted."""
        tracks: dict[str, VideoTrack] = {}
        give_up = None
        while not stop.is_set():
            asked = time.monotonic()
            try:
                if not (yield from self._from_response(client, tracks, stop)):
                    return
            except SourceError as error:
                give_up = give_up or time.monotonic() + SILENCE
                if not (self._polled or isinstance(error, ServerBusy)) or time.monotonic() >= give_up:
                    raise
                log.debug("%s; asking again", error)
                stop.wait(_RETRY)
            else:
                give_up = None
                stop.wait(asked + 1 / (self.fps or 1) - time.monotonic())

    def _from_response(
        self, client: HttpClient, tracks: dict[str, VideoTrack], stop: threading.Event
    ) -> Generator[Encoded, None, bool]:
        """The packets of one response. It returns whether that was a snapshot."""
        with client.get() as response:
            self._response = self._response if stop.is_set() else response
            is_multipart = response.kind.startswith("multipart/")
            head = b"--" if is_multipart else response.peek(8).lstrip(b"\r\n\xef\xbb\xbf")
            if not (head.startswith(b"--") or START.match(head) or response.kind in _STILLS):
                yield from self._from_video(client, response, head, stop)
                return False
            pictures, is_snapshot = self._pictures(response, head, stop)
            for codec, data in pictures:
                yield picture_packet(data, tracks.setdefault(codec, VideoTrack(codec)), time.monotonic())
        return is_snapshot

    def _pictures(
        self, response: Response, head: bytes, stop: threading.Event
    ) -> tuple[Iterable[tuple[str, bytes]], bool]:
        """The pictures of a response, and whether it is a snapshot: one picture, and then the end."""
        if head.startswith(b"--"):
            return pictures_in(response.chunks(stop)), False
        if response.kind in _STILLS:
            first = [(_STILLS[response.kind], response.peek(MOST_BYTES))]
        else:
            stored, rest = response.is_stored(), pictures_in(response.chunks(stop))
            if len(first := list(islice(rest, 2))) > 1:
                if stored and not self._has_worked:
                    raise _IsFile
                return chain(first, rest), False
        if not (self._options.fps or self._options.loop):
            raise _IsFile
        self._polled, self.fps = True, self._options.fps or 1.0
        return first, True

    def _from_video(
        self, client: HttpClient, response: Response, head: bytes, stop: threading.Event
    ) -> Packets:
        if head.startswith(b"#EXT"):
            response.close()
            with root_cause((fetch := PlaylistFetcher(client, stop.is_set)).errors):
                yield from self._demux(client.url, stop, fetch)
        elif response.kind.startswith("text/html") or head.startswith((b"<", b"{")) or not head:
            raise NoVideoThere(f"cannot read {self.name}: it answers, but not with video")
        elif not self._has_worked and response.is_stored():
            raise _IsFile
        else:
            yield from self._demux(TrackKeeper(response), stop)

    def _demux(
        self, file: str | RawIOBase, stop: threading.Event, fetch: PlaylistFetcher | None = None
    ) -> Packets:
        with open_container(file, self._ffmpeg, fetch) as container:
            if self._client and container.duration and not self._has_worked:
                raise _IsFile(playlist=bool(fetch))
            try:
                stream = video_stream(container, self.name)
            except SourceError as error:  # a server that is starting up may have no video yet
                raise Lost(str(error)) from None
            stream.thread_type = "SLICE"  # frame threads would each hold a frame back
            stream.thread_count = 1 if stream.width * stream.height <= _ONE_THREAD_PIXELS else 0
            track, timeline, pacer, stamp = track_of(container, stream), Timeline(), Pacer(stop), None
            timeline.cut(SPLICE)
            sound = SoundCollector(container if self._options.sound else None)
            for packet in all_packets(container):
                if stop.is_set():
                    return
                if fetch and fetch.errors and isinstance(fetch.errors[-1], Lost):
                    fetch.errors.clear()  # a live playlist has gone on without that part
                if packet.stream is stream and packet.size:
                    self.fps = self._options.fps or _stated_rate(stream)
                    guess = (stamp or 0.0) if track.timed else time.monotonic()
                    stamp = stamp_of(packet, track, guess)
                    # A playlist's video comes a segment at a time.
                    if fetch and packet.dts is not None and packet.time_base:
                        pacer.wait(timeline.place(float(packet.dts * packet.time_base), self.fps))
                    key = packet.is_keyframe or track.all_keys
                    yield sound.attach(Encoded(packet, track, stamp, key, packet.size))
                else:
                    sound.hear(packet)


def _stated_rate(stream: av.VideoStream) -> float | None:
    """The rate in the video's own headers. The container's is a guess after so short a probe."""
    rate = stream.codec_context.framerate
    return float(rate) if rate and rate <= 1000 else None


class _RemoteFile(RecordedSource):
    def __init__(
        self, options: SourceOptions, client: HttpClient, playlist_options: dict[str, str] | None
    ) -> None:
        super().__init__(options)
        self.name, self._client, self._playlist_options = client.name, client, playlist_options

    def _read(self) -> Captures:
        while not self._stopped():
            fetch = PlaylistFetcher(self._client, self._stopped)
            with root_cause(fetch.errors, unless=self._stopped):
                if self._playlist_options:
                    yield from self._lap(self._client.url, self._playlist_options, fetch)
                else:
                    with Download(self._client, self._client.get(), self._stopped, fetch.errors) as download:
                        yield from self._lap(TrackKeeper(download))
            if not self._options.loop:
                return

    def _lap(self, file: str | RawIOBase, *more: Any) -> Captures:
        recording = self._video(file, self.name, *more)
        self.length = self._length_of(recording)
        return self._play(recording, self.name)
