import json
import os
import signal
from subprocess import PIPE

import numpy as np
import pytest

from streamproc.errors import SinkError
from tests.sinks.helpers import on_small_disk, program, result, running, sink_of
from tests.support.scenes import until

ENDLESS = """
sink = sink_of("jsonl", sys.argv[1])
with running(sink) as stopped:
    while not stopped.is_set():
        sink.write([result("猫")])
"""


def lines(path):
    assert path.read_bytes().endswith(b"\n")
    return [json.loads(line, parse_constant=pytest.fail) for line in path.read_bytes().splitlines()]


def write(sink, *results):
    with running(sink):
        for each in results:
            sink.write([each])


def test_a_line_has_the_documented_fields(tmp_path):
    write(sink_of("jsonl", tmp_path / "out"), result(frame=12, scores={"cat": 0.93}))
    assert lines(tmp_path / "out") == [
        {
            "stream": "main",
            "source": "clip.mp4",
            "region": None,
            "frame": 12,
            "time": 0.6,
            "timestamp": 1798200000.6,
            "latency_ms": 4.1,
            "reused": False,
            "state": "cat",
            "state_score": 0.8,
            "display_name": "cat",
            "poor_light": False,
            "track": None,
            "box": None,
            "detected": None,
            "categories": [{"label": "cat", "display_name": "", "score": 0.93, "index": 0}],
        }
    ]


def test_awkward_values_stay_strict_utf8_json(tmp_path):
    source, scores = os.fsdecode(b"caf\xe9.jpg"), {"NaN": np.nan, "b": -np.inf, "c": np.float32(0.5)}
    write(sink_of("jsonl", tmp_path / "out"), result('猫\n"', source=source, scores=scores))
    [line] = lines(tmp_path / "out")
    assert "猫" in (tmp_path / "out").read_text("utf-8")
    assert (line["state"], line["source"]) == ('猫\n"', source)
    assert {each["label"]: each["score"] for each in line["categories"]} == {"NaN": None, "b": None, "c": 0.5}


@pytest.mark.parametrize(
    ("before", "append", "count"), [("{}\n", False, 2), ("{}\n", True, 3), ("{}", True, 3), ("", True, 2)]
)
def test_it_replaces_or_appends(tmp_path, before, append, count):
    (tmp_path / "out").write_text(before)
    write(sink_of("jsonl", tmp_path / "out", append=append), result(), result())
    assert len(lines(tmp_path / "out")) == count


def test_checking_damages_nothing(tmp_path):
    (tmp_path / "old").write_text("precious")
    for name in ("old", "new"):
        sink = sink_of("jsonl", tmp_path / name)
        assert sink.check(None) == [tmp_path / name]
        sink.close()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old": "precious"}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("", "is a folder"), ("no/out", "no folder"), ("file/out", "Not a dir"), ("x" * 300, "too long")],
)
def test_an_unwritable_path_is_named(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(SinkError, match=cause):
        sink_of("jsonl", tmp_path / name).check(None)


def test_a_reader_that_leaves_ends_the_run_quietly():
    with program(
        ENDLESS, "-", stdout=PIPE, stderr=PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    ) as child:
        assert json.loads(child.stdout.readline())["state"] == "猫"
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_lines_are_whole_after_a_kill(tmp_path):
    path = tmp_path / "out"
    with program(ENDLESS, path) as child:
        try:
            until(lambda: path.exists() and path.stat().st_size > 50_000)
            child.send_signal(signal.SIGSTOP)  # between system calls: the kernel may split one that it kills
            os.waitpid(child.pid, os.WUNTRACED)
        finally:
            child.kill()
    assert len(lines(path)) > 100


def test_a_full_disk_is_reported_and_leaves_whole_lines(tmp_path):
    code = """
(disk / "ballast").write_bytes(bytes(1_000_000))
with running(sink := sink_of("jsonl", disk / "out")):
    with pytest.raises(SinkError, match="out: the disk is full"):
        for frame in range(10_000):
            sink.write([result(frame=frame)])
    (disk / "ballast").unlink()
    sink.write([result(frame=frame)])
"""
    frames = [line["frame"] for line in lines(on_small_disk(code, tmp_path) / "out")]
    assert frames == list(range(max(len(frames), 50)))


def test_a_name_that_promises_a_table_gets_a_hint(tmp_path, caplog):
    with running(sink := sink_of("jsonl", tmp_path / "out.CSV")):
        sink.write([result("cat")])
    assert "not a table" in caplog.text and "--timeline" in caplog.text
    assert json.loads((tmp_path / "out.CSV").read_text())["state"] == "cat"
