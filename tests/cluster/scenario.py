"""Runs inside the namespaces that test_ray.py makes. Every process in them ends with this one."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path

import psutil

from streamproc.history.store import HistoryReader, Query
from tests.sinks.alerts.helpers import colour_of
from tests.support import ROOT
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

ADDRESS = "127.0.0.1:6379"
CRASH = """
import os, sys
sys.addaudithook(lambda event, details: event == "open" and "deadly" in str(details[0]) and os._exit(9))
"""


def start_node(name, *options):
    """`private` is an empty folder on every node: only the driver sees the model."""
    hide = 'mount -t tmpfs none private && exec "$@"'
    ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
    ray += ["--no-monitor", "--include-log-monitor=false"]  # the autoscaler and the relay of logs are unused
    sizes = ["--num-cpus=1", "--object-store-memory=100000000", "--node-ip-address=127.0.0.1"]
    command = ["unshare", "--mount", "sh", "-c", hide, "sh", *ray, *sizes, f"--labels=site={name}", *options]
    log, paths = Path(f"{name}.log"), f"{Path.cwd()}/crashing:{ROOT}"
    with log.open("w") as file:
        node = subprocess.Popen(
            command, stdout=file, stderr=file, env=os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONPATH": paths}
        )
    until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None, 120)
    assert node.poll() is None, log.read_text()
    return psutil.Process(node.pid)


def workers_on(node):
    return [
        child for child in node.children(recursive=True) if "".join(child.cmdline()).startswith("ray::Worker")
    ]


def lines(name):
    text = Path(name).read_text() if Path(name).exists() else ""
    return read_jsonl(text[: text.rfind("\n") + 1])


def a_folder_is_written_exactly_once(nodes):
    Path("videos").mkdir()
    clip = write_clip("videos/0.mp4", [RED, BLUE] * 600, size=(64, 48))
    for number in range(1, 5):
        shutil.copy(clip, f"videos/{number}.mp4")
    Path("videos/bad.mp4").write_text("not a video")
    Path("videos/deadly.png").write_text("whoever opens it dies")
    with start_cli(
        "run", "videos", "--model", "private/m.tflite", "--jsonl", "all.jsonl", "--ray", ADDRESS
    ) as run:
        until(lambda: len(lines("all.jsonl")) > 100 or run.poll() is not None, 120)
        victims = [worker for node in nodes for worker in workers_on(node)]
        for worker in victims:
            worker.kill()
        early = len(lines("all.jsonl"))
        err = run.communicate()[1]
    assert run.returncode == 0 and len(victims) == 2 and early < 5000 and "bad.mp4" in err, (err, early)
    assert "gave up on" in err and "deadly.png: it crashed its worker 3 times" in err, err
    found = Counter(
        (Path(r["source"]).name, r["frame"], r["categories"][0]["label"]) for r in lines("all.jsonl")
    )
    assert found == {(f"{v}.mp4", n, ["red", "blue"][n % 2]): 1 for v in range(5) for n in range(1200)}


def mistakes_are_named():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"refused": 1, "does not answer as Ray": silent.getsockname()[1]}
        runs = {
            cause: start_cli("run", "demo", "--ray", f"127.0.0.1:{port}") for cause, port in ports.items()
        }
        for cause, run in runs.items():
            err = run.communicate(timeout=60)[1]
            assert run.returncode == 1 and cause in err and "Traceback" not in err, err
    wrong = without_display(RAY_AUTH_TOKEN="wrong")
    print(cli("run", "demo", "--ray", ADDRESS, env=wrong, status=1)[1])
    Path("lost.yaml").write_text("source: demo\nnode: {site: moon}\nclassifier: private/m.tflite")
    assert "moon" in cli("run", "lost.yaml", "--ray", ADDRESS, status=2)[1]
    Path("rad.yaml").write_text("source: demo\nsinks: [command: {run: cat, when: {state: rad}}]")
    assert "'red'?" in cli("run", "rad.yaml", "--model", "private/m.tflite", "--ray", ADDRESS, status=2)[1]
    assert "none.mp4" in cli("run", "none.mp4", "--model", "private/m.tflite", "--ray", ADDRESS, status=1)[1]


def cameras_resume_when_a_node_dies(nodes):
    write_clip("red.mp4", [RED] * 20)
    Path("fleet.yaml").write_text("""
        source: {uri: red.mp4, realtime: true, loop: true}
        classifier: private/m.tflite
        sinks: [jsonl: fleet.jsonl, events: events.jsonl, history: history, command: [sh, -c, cat >> told]]
        streams:
          a: {}
          b: {regions: {left: [0, 0, 99, 99], right: [99, 0, 99, 99]}}
          c: {}
          d: {node: {site: head}, sinks: [record: d.mp4]}
    """)

    def all_have_more(than):
        counts = Counter(line["stream"] for line in lines("fleet.jsonl")[than:])
        return run.poll() is not None or all(counts[name] >= 60 for name in "abcd")

    with start_cli("run", "fleet.yaml", "--ray", ADDRESS) as run:
        until(lambda: all_have_more(0), 120)
        assert [len(workers_on(node)) for node in nodes] == [2, 1]
        for process in [*nodes[1].children(recursive=True), nodes[1]]:
            process.kill()
        before = len(lines("fleet.jsonl"))
        until(lambda: all_have_more(before), 120)
        run.send_signal(signal.SIGINT)
        err = run.communicate()[1]
    assert run.returncode == 0 and "is offline" in err and "is online" in err and "Traceback" not in err, err
    for name in "abcd":
        own = [line for line in lines("fleet.jsonl") if line["stream"] == name and line["region"] != "right"]
        assert all(a["frame"] < b["frame"] and a["time"] < b["time"] for a, b in pairwise(own))
        assert own[-1]["state"] == "red"
        events = [e for e in lines("events.jsonl") if e["stream"] == name and e["region"] != "right"]
        story = " ".join(event["state"] or event["kind"] for event in events)
        assert re.fullmatch("(offline online )?red( change offline online red)*", story), story
        told = [e for e in lines("told") if e["stream"] == name and e["region"] != "right"]
        assert [(e["state"], bool(e["picture"])) for e in told if e["kind"] == "change"] == [("red", True)]
    kept = list(HistoryReader(Path("history")).events(Query(state=["red"])))
    assert len(kept) > 5 and {colour_of(Path(each["picture"]).read_bytes()) for each in kept} == {"red"}
    assert len(read_clip("d.mp4")) >= 50


def main(model, folder):
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == []
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.chdir(folder)
    Path("private").mkdir()
    Path("crashing").mkdir()
    Path("crashing/sitecustomize.py").write_text(CRASH)  # stands in for a decoder that crashes
    shutil.copy(model, "private/m.tflite")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:  # short, for Ray's sockets
        os.environ.update(RAY_TMPDIR=scratch, RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_TOKEN=secrets.token_hex())
        os.environ.update(RAY_health_check_period_ms="1000", RAY_health_check_initial_delay_ms="0")
        os.environ.update(RAY_enable_metrics_collection="0", RAY_task_events_report_interval_ms="0")
        os.environ.update(RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0")
        nodes = [start_node("head", "--head", "--include-dashboard=false")]
        nodes.append(start_node("second", f"--address={ADDRESS}"))
        a_folder_is_written_exactly_once(nodes)
        mistakes_are_named()
        cameras_resume_when_a_node_dies(nodes)


if __name__ == "__main__":
    main(*sys.argv[1:])
