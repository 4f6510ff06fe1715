"""The command line, in real processes."""

import json
import os
import pty
import signal
from contextlib import suppress

import pytest
from typer.testing import CliRunner

import streamproc as sp
from streamproc.cli.commands import app
from tests.support.models import colour_model
from tests.support.scenes import (
    BLUE,
    RED,
    cli,
    read_clip,
    read_jsonl,
    start_cli,
    until,
    without_display,
    write_clip,
)

FIELDS = {"stream", "source", "region", "frame", "time", "timestamp", "latency_ms", "reused", "state"}
HEAVY = {
    "numpy",
    "numba",
    "av",
    "cv2",
    "ai_edge_litert",
    "pygame",
    "aiohttp",
    "huggingface_hub",
    "paho",
    "ray",
}


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", [RED] * 20 + [BLUE] * 20)


def output_and_imports(*arguments):
    out, err = cli(*arguments, env=without_display(PYTHONPROFILEIMPORTTIME="1"))
    return out, {line.rpartition("|")[2].strip() for line in err.splitlines()}


def test_help_and_import_load_nothing_heavy():
    out, loaded = output_and_imports("--help")
    assert "demo" in out and "streamproc" in loaded and not loaded & {*HEAVY, "pydantic"}


def test_reading_a_history_loads_nothing_heavy(model, clip, tmp_path):
    sp.Pipeline({"source": clip, "classifier": model, "sinks": [{"history": tmp_path / "history"}]}).run()
    out, loaded = output_and_imports("history", tmp_path / "history", "--kind", "change")
    assert "blue" in out and "sqlite3" in loaded and not loaded & HEAVY


def test_a_file_to_stdout_and_a_recording(model, clip, tmp_path):
    out, err = cli("run", "clip.mp4", "--model", model, "--jsonl", "-", "--record", "out.mp4", cwd=tmp_path)
    lines = read_jsonl(out)
    assert [line["categories"][0]["label"] for line in lines] == ["red"] * 20 + ["blue"] * 20
    assert lines[12].keys() == FIELDS | {
        "categories",
        "state_score",
        "track",
        "box",
        "detected",
        "display_name",
        "poor_light",
    }
    assert [lines[12][key] for key in ("stream", "source", "frame", "time")] == ["main", "clip.mp4", 12, 0.6]
    assert len(read_clip(tmp_path / "out.mp4")) == 40
    assert "no display" in err and "40 frames in" in err


def test_looping_keeps_frames_and_time_rising(command, model, clip):
    lines = read_jsonl(command("run", clip, "--model", model, "--loop", "--frames", 90, "--jsonl", "-")[0])
    assert [(line["frame"], line["time"]) for line in lines] == [
        (n, pytest.approx(n / 20)) for n in range(90)
    ]


def test_flags_override_yaml(command, model, clip, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/p.yaml").write_text(
        "source: ../clip.mp4\nframes: 30\nclassifier:\n  model: ${UNSET}\n"
        "sinks: [window, jsonl: a.jsonl, record: a.mp4]"
    )
    flags = ["--frames", 4, "--model", model, "--jsonl", "b.jsonl", "--orientation", 6, "--headless"]
    out, err = command("run", "in/p.yaml", *flags, "--max-results", 1)
    assert [len(line["categories"]) for line in read_jsonl((tmp_path / "b.jsonl").read_text())] == [1] * 4
    assert [rgb.shape for rgb in read_clip(tmp_path / "in/a.mp4")] == [(320, 240, 3)] * 4
    assert not (tmp_path / "in/a.jsonl").exists() and not out and "no display" not in err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["none.mp4"], 1, "none.mp4"),
        (["junk.mp4"], 1, "junk.mp4"),
        (["63"], 1, "streamproc demo"),
        (["clip.mp4", "--model", "junk.mp4"], 1, "junk.mp4"),
        (["clip.mp4", "--record", "clip.mp4"], 2, "also an input"),
        (["clip.mp4", "--jsonl", "clip.mp4/a"], 1, "clip.mp4/a"),
        (["clip.mp4", "--orientation", "90"], 2, "--orientation: "),
        (["clip.mp4", "--web", "http"], 2, "--web: "),
        (["bad.yaml"], 2, "bad.yaml:2: [bold]: unknown key"),
    ],
)
def test_bad_input_is_one_line(command, model, clip, tmp_path, arguments, status, words):
    (tmp_path / "junk.mp4").write_bytes(b"junk" * 999)
    (tmp_path / "bad.yaml").write_text('source: 0\n"[bold]": 1')
    # FFmpeg and LiteRT may print something only once, so the files that reach them get a new process.
    run = cli if "junk.mp4" in arguments else command
    out, err = run("run", "--model", model, "--headless", *arguments, status=status)
    assert not out and err.count("\n") == 1 and words in err and len(read_clip(clip)) == 40


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_whole_files(model, clip, tmp_path, number):
    jsonl, video = tmp_path / "out.jsonl", tmp_path / "out.mp4"
    flags = ["--loop", "--realtime", "--jsonl", jsonl, "--record", video]
    with start_cli("run", clip, "--model", model, *flags) as process:
        try:
            until(lambda: jsonl.exists() and jsonl.read_text().count("\n") >= 50)
            process.send_signal(number)
            err = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    lines = read_jsonl(jsonl.read_text())
    assert len(read_clip(video)) >= len(lines) - (20 if number == signal.SIGKILL else 5)
    assert number == signal.SIGKILL or (process.returncode == 0 and "frames in" in err)


@pytest.mark.parametrize(
    "before", [[], ["run", "0"], ["run", "demo", "--record"], ["run", "demo", "--labels"]]
)
def test_a_url_in_the_wrong_place_shows_no_password(command, before):
    out, err = command(*before, "rtsp://admin:hunter2@127.0.0.1/a.mp4", status=2)
    assert err and "hunter2" not in out + err


def test_ctrl_c_during_warm_up_touches_nothing(model, clip, tmp_path):
    kept = tmp_path / "kept.jsonl"
    kept.write_text("precious")
    cold = without_display(STREAMPROC_CACHE=str(tmp_path), NUMBA_CACHE_DIR="")
    with start_cli("run", clip, "--model", model, "--headless", "--jsonl", kept, env=cold) as process:
        assert "Compiling" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30) == ("", "") and process.returncode == 0
    assert kept.read_text() == "precious"


def test_a_terminal_gets_a_live_line_in_which_labels_stay_text(clip, tmp_path):
    model = colour_model(tmp_path / "m.tflite", labels=["[/red]\x1b]0;x", "g", "b"])
    ours, theirs = pty.openpty()
    env, shown = without_display(TERM="xterm"), b""
    with start_cli("run", clip, "--model", model, "--realtime", stderr=theirs, env=env) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and b"fps in" in shown and b"/40" in shown
    assert b"[/red] ]0;x" in shown and b"\x1b]0" not in shown


def test_a_closed_pipe_ends_the_run_quietly(model):
    with start_cli("run", "synthetic", "--model", model, "--headless", "--jsonl", "-") as process:
        assert json.loads(process.stdout.readline())["source"] == "synthetic"
        process.stdout.close()
        assert process.wait(60) == 0 and "rror" not in process.stderr.read()


def test_bench(command, model, clip):
    camera = ["synthetic", "--size", "320x240", "--pixel-format", "yv12", "--fps", 100, "--model", model]
    stats = json.loads(cli("bench", *camera, "--frames", 50, "--json", "--min-fps", 1)[0])
    assert stats["captured"] == 50 == stats["classified"] + stats["reused"] + stats["dropped"]
    assert 0 < stats["latency_ms"]["p50"] <= stats["latency_ms"]["p95"] <= stats["latency_ms"]["p99"]
    assert min(stats["captured_fps"], stats["classified_fps"], stats["stages_ms"]["inference"]) > 0
    assert 50 < stats["peak_rss_mb"] < 2000
    out, err = command("bench", clip, "--model", model, "--min-fps", 1e6, status=1)
    assert "40 frames in" in out and "colours.tflite on CPU" in out and "below the minimum" in err


def test_inspect_explain_and_cameras(command, model, clip, tmp_path):
    out, _ = command("inspect", model, "--fit", "pad")
    assert all(words in out for words in ("1x32x32x3", "red, green, blue", "pad", "metadata"))
    out, _ = command("explain", clip, "--model", model, "--record", tmp_path / "out.mp4", "--format", "dot")
    assert out.startswith("digraph") and "picture" in out and not (tmp_path / "out.mp4").exists()
    assert any(command("cameras"))


@pytest.mark.parametrize(
    "line", ["explain --edit", "bench --edit", "demo --recursive", "inspect m --max-results 1"]
)
def test_a_command_refuses_a_flag_that_would_do_nothing(line):
    result = CliRunner().invoke(app, line)
    assert result.exit_code == 2 and "No such option" in result.output
