"""The pipeline waits for a user's async sink, and a file waits for a receiver."""

import asyncio
import shutil

import pytest

import streamproc as sp
from streamproc.alerts import outbox
from tests.sinks.alerts.helpers import AT_ONCE
from tests.support import need
from tests.support.rtsp import free_port
from tests.support.scenes import BLUE, RED, solid


def flicker(frames):
    return [solid(RED), solid(BLUE)] * (frames // 2)


class Awaiting:
    def __init__(self):
        self.heard, self.loops = [], set()

    async def note(self, what):
        await asyncio.sleep(0.001)
        self.heard.append(what)
        self.loops.add(asyncio.get_running_loop())

    async def on_event(self, event):
        await self.note(event.state if event.jpeg() else "no picture")

    async def write(self, result):
        await self.note(result.frame)

    async def close(self):
        await self.note("closed")


HEARD = ["red", 0, "blue", 1, "red", 2, "blue", 3, "closed"]


def test_async_methods_are_awaited_in_order_on_one_loop(model):
    sp.Pipeline({"classifier": model, "state": AT_ONCE}, source=flicker(4), sinks=[sink := Awaiting()]).run()
    assert sink.heard == HEARD and len(sink.loops) == 1


def test_under_async_with_they_run_on_the_callers_loop(model):
    async def main():
        async with sp.Pipeline(
            {"classifier": model, "state": AT_ONCE}, source=flicker(4), sinks=[sink]
        ) as run:
            async for _ in run:
                pass
        return asyncio.get_running_loop()

    sink = Awaiting()
    assert {asyncio.run(main())} == sink.loops and sink.heard == HEARD


def test_an_async_methods_error_is_raised(model):
    class Failing:
        async def on_event(self, event):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        sp.Pipeline({"classifier": model, "state": AT_ONCE}, source=flicker(4), sinks=[Failing()]).run()


def test_a_file_waits_for_a_command(model, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_MESSAGES", 2 * outbox.FILE_MESSAGES)
    need(shutil.which("sh"), "needs a shell")
    count = 300
    command = {"run": ["sh", "-c", 'echo $STREAMPROC_FRAME >> "$0"', tmp_path / "ran"], "picture": False}
    config = {"classifier": model, "state": AT_ONCE, "sinks": [{"command": command}]}
    assert not sp.Pipeline(config, source=flicker(count)).run().sink_losses
    assert (tmp_path / "ran").read_text().split() == [str(n) for n in range(count)]


def test_a_file_does_not_wait_for_a_receiver_that_is_down(model, monkeypatch):
    monkeypatch.setattr(outbox, "GRACE_SECONDS", 0.2)
    sinks = [{"webhook": {"url": f"http://127.0.0.1:{free_port()}", "picture": False}}]
    stats = sp.Pipeline({"classifier": model, "state": AT_ONCE, "sinks": sinks}, source=flicker(300)).run()
    assert list(stats.sink_losses.values()) == [300]
