"""How other systems and tools behave, as far as it can be imitated here."""

import errno
import os
import sys
import time

from PIL import Image
from typer.testing import CliRunner

from streamproc import host
from streamproc.cli import commands, progress
from streamproc.cli import flags as cli_flags
from tests.support.scenes import RED, until


def test_a_photo_is_reported_though_the_clock_never_ticks(model, tmp_path, monkeypatch):
    """Before Python 3.13, Windows' clock moves in steps of 15.6 ms."""
    Image.new("RGB", (64, 48), RED).save(photo := tmp_path / "photo.png")
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic(): now)  # noqa: B008
    monkeypatch.setattr(progress, "on_interrupt", lambda action: None)  # these two would outlast the test
    monkeypatch.setattr(cli_flags, "show_logs", lambda verbose: None)
    for command, words in (["run", "--headless"], "red 100%"), (["bench", "--min-fps", "1"], "1 frame in"):
        done = CliRunner().invoke(commands.app, [*command, str(photo), "--model", str(model)])
        assert done.exit_code == 0 and words in done.output


def test_windows_calls_a_closed_pipe_an_invalid_argument(tmp_path, monkeypatch):
    invalid, (reader, writer) = OSError(errno.EINVAL, "Invalid argument"), os.pipe()
    with (
        os.fdopen(reader),
        os.fdopen(writer, "w"),
        (tmp_path / "file").open("w") as file,
        monkeypatch.context() as patch,
    ):
        assert host.is_closed_pipe(invalid, writer) == (sys.platform == "win32")
        patch.setattr(sys, "platform", "win32")
        assert host.is_closed_pipe(invalid, writer) and not host.is_closed_pipe(invalid, file.fileno())


def test_a_copy_that_keeps_the_size_and_the_time_is_a_change(tmp_path):
    (file := tmp_path / "labels.txt").write_text("cat")
    before, status = host.file_stamp(file), file.stat()

    def copy_over():  # as `cp -p` does
        file.write_text("dog")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        return host.file_stamp(file) != before

    until(copy_over, seconds=5)
    assert host.file_stamp(tmp_path / "missing") is None
