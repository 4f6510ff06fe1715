"""A real RTSP camera on loopback: mediamtx, fed by ffmpeg.

with RtspCamera(tmp_path) as camera:  # it is running
    ... camera.url ...
    camera.freeze(); camera.thaw(); camera.kill(); camera.restart(size=(640, 480))
"""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

from tests.support import need


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class RtspCamera:
    """Serves `video` on a loop, or a test pattern of `size` with two key frames a second.

    With a `password`, readers log in as `admin`, and `url` carries both. Unless `running`, it waits for
    `start`. `hls` and `rtmp` also serve those protocols, at `hls_url` and `rtmp_url`. `substream` is the path
    of a second pattern, of half the size.
    """

    def __init__(
        self,
        folder,
        *,
        video=None,
        size=(320, 240),
        fps=20,
        password=None,
        running=True,
        hls=False,
        rtmp=False,
        sound=False,
        path="cam",
        substream=None,
        host="127.0.0.1",
    ):
        found = shutil.which("mediamtx") or shutil.which("mediamtx", path=Path(sys.executable).parent)
        self._mediamtx = need(found, "needs mediamtx (conda-forge has it)")
        need(shutil.which("ffmpeg"), "needs ffmpeg")
        self._folder, self.video, self._running = Path(folder), video, running
        self.size, self.fps, self.port, self._sound = size, fps, free_port(), sound
        self._server = self._publisher = None
        self._path, self._substream, self._host = path, substream, host
        hls_port, rtmp_port = free_port(), free_port()
        login = f"admin:{quote(password, safe='')}@" if password else ""
        self.url = f"rtsp://{login}{host}:{self.port}/{path}"
        self.hls_url = f"http://{login}127.0.0.1:{hls_port}/cam/index.m3u8"
        self.rtmp_url = f"rtmp://127.0.0.1:{rtmp_port}/cam"
        reader = {"user": "admin", "pass": password} if password else {"user": "any"}
        settings = {
            **dict.fromkeys(("api", "metrics", "pprof", "playback", "webrtc", "srt"), False),
            "hls": hls,
            "hlsAddress": f"127.0.0.1:{hls_port}",
            "hlsVariant": "mpegts",
            "rtmp": rtmp,
            "rtmpAddress": f"127.0.0.1:{rtmp_port}",
            "rtspTransports": ["tcp"],
            "rtspAddress": f"{host}:{self.port}",
            "authInternalUsers": [
                {**reader, "permissions": [{"action": "read"}]},
                {"user": "any", "permissions": [{"action": "publish"}]},
            ],
            "paths": {name: {} for name in (path, substream) if name},
        }
        self.settings = self._folder / f"mediamtx-{self.port}.yml"
        self.settings.write_text(json.dumps(settings))
        self._log = self.settings.with_suffix(".log")

    def __enter__(self):
        try:
            if self._running:
                self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self, size=None):
        """Return once the stream can be read."""
        self.size = size or self.size
        video = self.video if self.video and not size else self._pattern()
        self._log.write_text("")
        with self._log.open("a") as log:
            quiet = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._server = subprocess.Popen([self._mediamtx, self.settings], cwd=self._folder, **quiet)
            self._await_log("[RTSP]")
            feed = ["-re", "-stream_loop", "-1", "-i", video, *["-an"] * (not self._sound), "-c", "copy"]
            to = ["-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://{self._host}:{self.port}/{self._path}"]
            if self._substream:
                small = self._pattern([side // 2 for side in self.size])
                feed = [*feed[:3], "-i", small, *feed, "-map", "1"]
                to += [
                    "-map",
                    "0",
                    "-c",
                    "copy",
                    *to[:-1],
                    f"rtsp://{self._host}:{self.port}/{self._substream}",
                ]
            self._publisher = subprocess.Popen(["ffmpeg", "-v", "error", *feed, *to], **quiet)
            self._await_log("is publishing", 1 + bool(self._substream))

    def kill(self):
        """As `kill -9` would. Readers see their connection close."""
        for process in filter(None, (self._server, self._publisher)):
            process.kill()
            process.wait()
        self._server = self._publisher = None

    def restart(self, size=None):
        """Come back at the same address, with a test pattern of `size` if that is given."""
        self.kill()
        self.start(size)

    def freeze(self):
        """Connections stay open, and nothing answers."""
        self._publisher.send_signal(signal.SIGSTOP)
        self._server.send_signal(signal.SIGSTOP)

    def thaw(self):
        """The publisher is renewed, since the server drops one that has been silent for long."""
        self._server.send_signal(signal.SIGCONT)
        self._publisher.kill()
        self._publisher.wait()
        published = self._log.read_text().count("is publishing")
        with self._log.open("a") as log:
            self._publisher = subprocess.Popen(self._publisher.args, stdin=subprocess.DEVNULL, stderr=log)
        try:
            self._await_log("is publishing", published + 1)
        except AssertionError:  # mediamtx can crash if a reader leaves just as the publisher does
            self.restart()

    def _pattern(self, size=None):
        size = size or self.size
        file = self._folder / "pattern-{}x{}-{}.mp4".format(*size, self.fps)
        if not file.exists():
            pattern = ["-f", "lavfi", "-i", "testsrc2=s={}x{}:r={}:d=2".format(*size, self.fps)]
            encode = ["-c:v", "libx264", "-preset", "ultrafast", "-g", str(max(1, self.fps // 2))]
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *pattern, *encode, file], check=True)
        return file

    def _await_log(self, words, times=1):
        deadline = time.monotonic() + 60
        while (log := self._log.read_text()).count(words) < times:
            assert self._server.poll() is None and time.monotonic() < deadline, f"mediamtx failed:\n{log}"
            time.sleep(0.02)
