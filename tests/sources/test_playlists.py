"""HLS, whose parts are fetched by us and read by FFmpeg."""

import re

import pytest

import streamproc as sp
from tests.sources.helpers import ffmpeg, pattern, read
from tests.sources.test_web_cameras import serving, whole

ENCODING = "-c:v libx264 -preset ultrafast -g 10 -f hls -hls_time 1 -hls_list_size 0"


def files_in(folder, ranges=True):
    """/cam redirects to the playlist, which is in another folder and has no suffix."""

    def answer(request, _):
        if request.path == "/cam":
            return 302, {"Location": "/KEY/list"}, []
        file = folder / request.path.removeprefix("/KEY/").replace("list", "a.m3u8")
        if not (request.path.startswith("/KEY/") and file.is_file()):
            return 404, {}, []
        start = int(re.search(r"\d+", request.headers["Range"] or "0")[0]) if ranges else 0
        return 206 if start else 200, *whole(file.read_bytes()[start:])[1:]

    return answer


@pytest.mark.parametrize(
    ("kind", "ranges"),
    [
        ("-hls_segment_type fmp4", True),
        ("-hls_flags single_file", True),
        ("-hls_flags single_file", False),
        ("-hls_key_info_file info", True),
    ],
    ids=["fmp4", "byte ranges", "byte ranges that the server ignores", "encrypted"],
)
def test_every_frame_of_a_redirected_playlist_is_read(tmp_path, monkeypatch, kind, ranges):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.key").write_bytes(bytes(range(16)))
    (tmp_path / "info").write_text("secret.key\nsecret.key\n")
    ffmpeg(pattern(30), ENCODING, kind, "a.m3u8")
    with serving(files_in(tmp_path, ranges)) as url:
        assert [each.time for each in read(url)] == pytest.approx([number / 10 for number in range(30)])


def test_a_missing_segment_of_a_finished_playlist_is_an_error(tmp_path, capfd):
    ffmpeg(pattern(30), ENCODING, tmp_path / "a.m3u8")
    (tmp_path / "a1.ts").unlink()
    with serving(files_in(tmp_path)) as url, pytest.raises(sp.SourceError, match="404 Not Found") as error:
        read(url)
    assert "KEY" not in str(error.value) and capfd.readouterr() == ("", "")


def test_a_segment_whose_connection_drops_is_taken_up(tmp_path, capfd):
    def answer(request, number):
        status, headers, (body,) = files(request, number)
        drops = request.path.endswith("a1.ts") and status == 200
        return status, headers, [body[: len(body) // 2] if drops else body]

    ffmpeg(pattern(30), ENCODING, tmp_path / "a.m3u8")
    files = files_in(tmp_path)
    with serving(answer) as url:
        assert len(read(url.replace("/cam", "/KEY/list"))) == 30
    assert capfd.readouterr() == ("", "")
