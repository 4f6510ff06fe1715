"""A program that is run for each chosen event."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationInfo

from streamproc.alerts.message import Destination, Message, Outcome, Undelivered
from streamproc.alerts.when import AlertKeys
from streamproc.analysis.stream_info import StreamInfo
from streamproc.errors import SinkError
from streamproc.settings.values import Positive, listed, typed
from streamproc.sinks.alerting import AlertSink
from streamproc.sinks.base import RunContext
from streamproc.text import to_json


def _command_line(value: Any, info: ValidationInfo) -> tuple[Path, list[str]]:
    """The folder that it runs in, which is the pipeline file's, and its words. No message quotes them."""
    parts = list(listed(value))
    if not parts or not all(
        isinstance(p, str | int | float | os.PathLike) and "\0" not in str(p) for p in parts
    ):
        raise ValueError("expected a program and its arguments, such as [./sort.sh, --fast]")
    folder, program = (info.context or Path()).absolute(), os.path.expanduser(str(parts[0]))  # noqa: PTH111
    is_path = isinstance(parts[0], os.PathLike) or "/" in program or os.sep in program
    return folder, [str(folder / program) if is_path else program, *map(str, parts[1:])]


class Command(AlertKeys):
    """A program, run with no shell for each chosen event."""

    lone = "run"

    run: Annotated[tuple[Path, list[str]], typed(_command_line, str | list[str]), Field(repr=False)]
    """The program and its arguments."""
    timeout: Positive = 30.0
    """Seconds after which it is killed."""


class CommandSink(AlertSink):
    keys = Command

    def __init__(self, keys: Command, run: RunContext) -> None:
        self._program = _Program(keys)
        super().__init__(self._program.name, keys, run, [self._program], [str(keys.run[0]), keys.run[1]])

    def check(self, streams: Mapping[str, StreamInfo]) -> list[Path]:
        self._program.check()
        return []

    def close(self) -> None:
        super().close()
        self._program.close()


class _Program(Destination):
    """One runs at a time. One that fails is not run again, since it may have done half of its work."""

    most_copies = 1

    def __init__(self, keys: Command) -> None:
        (self._folder, self._words), self._timeout = keys.run, keys.timeout
        program = self._words[0].removeprefix(str(self._folder))  # so that it stays the same if that moves
        self._written_as_one_line = not Path(self._words[0]).exists() and " " in program
        self.name = "command" if self._written_as_one_line else f"command {Path(program).name}"  # no token
        self.address = repr([program, *self._words[1:]])
        self._running: tuple[subprocess.Popen[bytes], tempfile.TemporaryDirectory[str]] | None = None
        self._lock, self._closed = threading.Lock(), False

    def check(self) -> None:
        if shutil.which(program := self._words[0]):
            return
        if self._written_as_one_line:
            cause = "there is no such program. No shell is used, so list its words: [./sort.sh, --fast]"
        elif Path(program).is_absolute():
            cause = (
                f"{program} is not executable (chmod +x)"
                if Path(program).exists()
                else f"there is no {program}"
            )
        else:
            hint = f" (write ./{program} for the file)" if (self._folder / program).exists() else ""
            cause = f"it is not on the PATH{hint}"
        raise SinkError(f"cannot run {self.name}: {cause}")

    def send(self, message: Message) -> None:
        try:
            status = self._run(message)
        except subprocess.TimeoutExpired:
            raise Undelivered(f"it was killed after {self._timeout:g} s", Outcome.REFUSED) from None
        except OSError as error:
            raise Undelivered(f"it cannot be run: {error.strerror}", Outcome.REFUSED) from None
        finally:
            self._end_running()
        if status:
            raise Undelivered(f"it ended with status {status}", Outcome.REFUSED)

    def close(self) -> None:
        self._closed = True
        self._end_running()

    def _run(self, message: Message) -> int:
        with self._lock:
            if self._closed:
                raise Undelivered("the pipeline has ended")
            scratch, picture = tempfile.TemporaryDirectory(prefix="streamproc-"), None
            if jpeg := message.picture:
                Path(picture := str(Path(scratch.name, "picture.jpg"))).write_bytes(jpeg)
            fields = message.to_dict() | {"picture": picture}
            process = subprocess.Popen(
                self._words,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,  # ours may be carrying JSON lines
                cwd=self._folder,
                env=os.environ | {f"STREAMPROC_{key.upper()}": _text(value) for key, value in fields.items()},
                start_new_session=True,  # a group of its own, which can be killed whole and misses our Ctrl-C
            )
            self._running = process, scratch
        process.communicate(to_json(fields) + b"\n", self._timeout)
        return process.returncode

    def _end_running(self) -> None:
        with self._lock:
            if self._running:
                (process, scratch), self._running = self._running, None
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
                    process.wait()
                scratch.cleanup()


def _text(value: object) -> str:
    return "" if value is None else str(value).replace("\0", "")
