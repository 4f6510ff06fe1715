"""Tests that share one cluster. test_ray.py runs them. The last one takes a node away."""

import csv
import json
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from contextlib import chdir, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from itertools import pairwise
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.request import Request, urlopen

import av
import cv2
import numpy as np
import psutil
import pytest

from streamproc.history.store import HistoryReader, Query
from tests.cluster.rig import ADDRESS, HOST, Cluster
from tests.support.receiver import Receiver
from tests.support.rtsp import RtspCamera, free_port
from tests.support.scenes import (
    BLUE,
    GREEN,
    RED,
    cli,
    fetch,
    read_clip,
    read_jsonl,
    start_cli,
    stripes,
    until,
    without_display,
    write_clip,
)
from tests.teaching.scenes import door, save, write_examples

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def started():
    cluster = Cluster(["a", "b"])
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(started, model, monkeypatch, request):
    (folder := started.folder / request.node.name[5:25]).mkdir()
    monkeypatch.chdir(folder)
    shutil.copy(model, "m.tflite")
    yield started
    assert not any(started.packets_for_outside().values()), started.packets_for_outside()


def lines(name):
    text = Path(name).read_text() if Path(name).exists() else ""
    return read_jsonl(text[: text.rfind("\n") + 1])


@contextmanager
def running(*arguments):
    """Yields a function that waits for a condition, and fails as soon as the command ends."""
    with Path("log").open("w") as log, start_cli("run", *arguments, "--ray", ADDRESS, stderr=log) as run:

        def wait(condition):
            met = False
            with suppress(AssertionError):
                met = until(lambda: run.poll() is not None or condition(), 120)
            assert run.poll() is None and met, Path("log").read_text()

        wait.process = run
        try:
            yield wait
            run.wait(300)
        finally:
            run.kill()
            print(Path("log").read_text())
    assert run.returncode == 0 and "Traceback" not in Path("log").read_text()


def scene(colour, at, size=(160, 120)):
    """A lamp of this colour in the top left corner, and a dark box that is `at` a share of its way across."""
    picture = np.full((120, 160, 3), 170, np.uint8)
    picture[:24, :24] = colour
    if at is not None and 0 <= at <= 1:
        picture[60:100, max(0, round(at * 180) - 20) : round(at * 180)] = 30
    return cv2.resize(picture, size)


def write_walks(path, colours, size=(160, 120)):
    """Three seconds of each colour, in which the box passes. The last time, it does not get across."""
    frames = [scene(colour, (n - 12) / 40, size) for colour in colours for n in range(60)][:-20]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=20, width=size[0], height=size[1], gop_size=20)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


RECORDINGS = """
classifier: ../m.tflite
regions: {lamp: [0, 0, 24, 24], path: {rect: [0, 40, 160, 80], follow: motion}}
lines: {middle: [[80, 40], [80, 120]]}
streams:
  folder: {source: ../videos, sinks: [timeline: timeline.csv]}
  day: {source: {uri: ../day.mp4, recorded: "2024-12-25 08:00"}, max_fps: 10}
sinks:
  - jsonl: results.jsonl
  - events: events.jsonl
  - history: {folder: history, days: 36500}
  - snapshots: stills
  - clips: {folder: clips, before: 0, after: 0.5, when: {region: lamp, state: green}}
  - command: {run: [sh, -c, cat >> told], when: {region: lamp, state: red, for: 2}, cooldown: 20}
"""


def test_recordings_give_what_they_give_on_one_machine_though_workers_die(cluster):
    Path("videos").mkdir()
    write_walks("videos/0.mp4", [RED, GREEN, BLUE] * 2)
    write_walks("videos/1.mp4", [BLUE, GREEN], size=(240, 180))
    Path("videos/2.mp4").write_text("not a video")
    for number, colour in enumerate([RED, RED, BLUE]):
        save(Path(f"videos/3-{number}.png"), scene(colour, None))
    write_walks("videos/4.mp4", [BLUE, RED])
    Path("videos/5-deadly.mp4").write_text("whoever opens it dies")
    write_walks("videos/6.mp4", [RED, GREEN])
    shutil.copy("videos/0.mp4", "day.mp4")
    for folder in "alone", "spread":
        Path(folder).mkdir()
        Path(folder, "p.yaml").write_text(RECORDINGS)
    with start_cli("run", "p.yaml", cwd="alone") as alone, chdir("spread"), running("p.yaml") as wait:
        wait(lambda: len({each["stream"] for each in lines("events.jsonl")}) == 2)
        for worker in (victims := cluster.workers()):
            worker.kill()
        early, summary = len(lines("results.jsonl")), alone.communicate()[1]

    def found(folder, name, stream, *varying):
        own = (each for each in lines(f"{folder}/{name}") if each["stream"] == stream)
        unstable = {"id", "latency_ms", *varying, *["timestamp"] * (stream == "folder")}
        return [{key: value for key, value in each.items() if key not in unstable} for each in own]

    def kept(folder):
        events = HistoryReader(Path(folder, "history")).events(Query())
        keys = "stream", "time", "kind", "region", "state", "duration"
        return Counter((*map(each.get, keys), bool(each["picture"]), bool(each["clip"])) for each in events)

    def files(folder, name):
        return Counter(file.name.partition("_")[2].partition("_")[2] for file in Path(folder).glob(name))

    log = Path("spread/log").read_text()
    assert victims and early < len(lines("alone/results.jsonl"))
    assert "cannot read ../videos/2.mp4" in log and "5-deadly.mp4: it crashed its worker 3 times" in log
    for stream in "day", "folder":
        events = found("alone", "events.jsonl", stream)
        assert {each["kind"] for each in events} == {"change", "enter", "leave", "cross"}
        for spread, expected in zip(found("spread", "events.jsonl", stream), events, strict=True):
            assert spread == expected
        assert found("spread", "results.jsonl", stream) == found("alone", "results.jsonl", stream)
        told = [[each["frame"] for each in found(folder, "told", stream)] for folder in ("spread", "alone")]
        assert told[0] == told[1] != []
    assert kept("spread") == kept("alone") and sum(n for key, n in kept("spread").items() if key[-1]) == 6
    for name in "clips/*.mp4", "stills/*/*.jpg":
        assert files("spread", name) == files("alone", name) != {}
    assert {colour_of_lamp(read_clip(clip)[-1]) for clip in Path("spread/clips").glob("*.mp4")} == {"green"}
    assert Path("spread/timeline.csv").read_text().count("\n") > 15
    assert timeline("spread") == timeline("alone")
    counts = [line for line in summary.splitlines() if "visit" in line or " in, " in line]
    assert len(counts) == 4 and all(line in log for line in counts), summary


def timeline(folder):
    with Path(folder, "timeline.csv").open() as file:
        return [{k: v for k, v in row.items() if k != "started"} for row in csv.DictReader(file)]


def colour_of_lamp(rgb):
    return ["red", "green", "blue"][rgb[8, 8].argmax()]


def test_mistakes_are_named(cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        unanswered = start_cli("run", "demo", "--ray", f"127.0.0.1:{silent.getsockname()[1]}")
        assert "refused" in cli("run", "demo", "--ray", "127.0.0.1:1", status=1)[1]
        cli("run", "demo", "--ray", ADDRESS, env=without_display(RAY_AUTH_TOKEN="wrong"), status=1)
        Path("lost.yaml").write_text("source: demo\nnode: {site: moon}\nclassifier: m.tflite")
        assert "moon" in cli("run", "lost.yaml", "--ray", ADDRESS, status=2)[1]
        err = cli("run", "none.mp4", "--model", "m.tflite", "--ray", ADDRESS, status=1)[1]
        assert "none.mp4: No such file" in err
        err = unanswered.communicate(timeout=60)[1]
    assert unanswered.returncode == 1 and "does not answer as Ray" in err and "Traceback" not in err


class Camera(ThreadingTCPServer):
    """A Motion JPEG camera on the bridge, which shows whatever `picture()` gives."""

    daemon_threads = True  # as in ThreadingHTTPServer, which would look its own address up in the DNS

    def __init__(self, picture):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(handler):
                handler.send_response(200)
                handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
                handler.end_headers()
                with suppress(OSError):
                    while True:
                        jpeg = cv2.imencode(".jpg", self.picture()[..., ::-1])[1].tobytes()
                        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(
                            jpeg
                        )
                        handler.wfile.write(head + jpeg + b"\r\n")
                        time.sleep(0.1)

        super().__init__((HOST, 0), Handler)
        self.picture, self.url = picture, f"http://{HOST}:{self.server_address[1]}/video"
        threading.Thread(target=self.serve_forever, daemon=True).start()


def post(port, route, **body):
    request = Request(f"http://127.0.0.1:{port}{route}", json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    with urlopen(request, timeout=120) as response:
        return json.load(response)


def sent_to_driver(name):
    """The bytes that have come from a node so far."""
    return psutil.net_io_counters(pernic=True)[f"to-{name}"].bytes_recv


def states(stream):
    return [each["state"] for each in lines("events.jsonl") if each["stream"] == stream and each["state"]]


def test_the_page_watches_teaches_and_edits_and_saved_files_take_effect(cluster):
    rng, port = np.random.default_rng(3), free_port()
    picture = door("open", rng, infrared=False)
    garage = Camera(lambda: picture)
    noise = rng.integers(0, 60, (480, 640, 3), np.uint8)
    write_examples(Path("doors"), door, 6)
    write_clip("main.mp4", [GREEN] * 40, size=(640, 480), gop=10)
    save(Path("wall.png"), stripes((190, 20, 20), (20, 20, 190), size=(640, 480)) + noise)
    Path("labels.txt").write_text("r\ng\nb\n")
    with RtspCamera(".", video="main.mp4", host=HOST) as main, RtspCamera(".", host=HOST) as small:
        Path("p.yaml").write_text(
            text := f"""\
sinks: [events: events.jsonl, save_input: input.png, web: {{port: {port}, edit: true}}]
streams:
  garage: {{source: "{garage.url}", classifier: {{teach: doors, backbone: resnet18}}, node: {{site: a}}}}
  yard: {{source: {{uri: "{main.url}", substream: "{small.url}"}}, classifier: m.tflite, node: {{site: a}}}}
  wall:
    source: {{uri: wall.png, loop: true, realtime: true, fps: 10}}
    classifier: {{model: m.tflite, labels: labels.txt}}
    regions: {{left: [0, 0, 99, 99]}}
    node: {{site: b}}
"""
        )
        with running("p.yaml", "--watch") as wait:
            wait(lambda: states("garage") == ["open"] and states("wall") == ["r"])
            wait(lambda: fetch(port, "/health")[0] == 200)
            assert colour_of_lamp(cv2.imread("input.wall.png")[..., ::-1]) == "red"
            assert (
                cv2.imdecode(np.frombuffer(fetch(port, "/snapshot.jpg?stream=yard")[1], "u1"), 1).shape[1]
                == 640
            )

            def frames_later(count):
                def frame():
                    return fetch(port, "/state")[1]["streams"][2]["regions"][0]["frame"]

                before, last = sent_to_driver("b"), frame() + count
                wait(lambda: frame() >= last)
                return sent_to_driver("b") - before

            unwatched = frames_later(20)
            with urlopen(f"http://127.0.0.1:{port}/video.mjpg?stream=wall") as video:
                before, size = sent_to_driver("b"), 0
                while size < 1_000_000:
                    size += len(video.read(10_000))
            assert sent_to_driver("b") - before > 500_000 > 2 * unwatched
            wait(lambda: frames_later(20) < 250_000)
            assert fetch(port, "/input.png?stream=wall&region=left")[0] == 200

            post(port, "/teach/capture", label="open")
            assert len(list(Path("doors/open").iterdir())) == 7
            post(port, "/teach/rename-class", label="open", name="up")
            wait(lambda: states("garage")[-1] == "up")
            assert fetch(port, "/teach/report")[1]["accuracy"] > 0.9
            assert fetch(port, "/teach/nearest")[1][0]["label"] == "up"

            drawn = fetch(port, "/regions?stream=wall")[1]
            regions = [*drawn["regions"], {"name": "right", "rect": [500, 0, 99, 99]}]
            post(port, "/regions", stream="wall", regions=regions, version=drawn["version"])
            wait(lambda: states("wall") == ["r", "b"])
            Path("labels.txt").write_text("rot\ngruen\nblau\n")
            wait(lambda: sorted(states("wall")[2:]) == ["blau", "rot"])

            # A rule that is added during its state gets a picture from the worker.
            with Receiver(keep_bodies=True) as receiver:
                hook = {"url": receiver.url, "when": {"stream": "wall", "state": "rot"}}
                added = f"sinks: [webhook: {json.dumps(hook)}, "
                Path("p.yaml").write_text(Path("p.yaml").read_text().replace("sinks: [", added))
                wait(lambda: receiver.taken)
            assert receiver.events[0]["picture"]

            # One worker refuses, so the other changes nothing either.
            Path("broken.tflite").write_text("<html>")
            Path("p.yaml").write_text(
                text.replace(": m.tflite, node", ": broken.tflite, node") + "    max_fps: 1\n"
            )
            wait(lambda: "The change was refused" in Path("log").read_text())
            assert f"cannot use the model {Path.cwd()}/broken.tflite" in Path("log").read_text()
            wait(lambda: fetch(port, "/state")[1]["streams"][2]["results_fps"] > 5)
            Path("p.yaml").write_text(
                text.replace("site: b", "site: a") + "    sinks: [record: /dev/null/x.mp4]\n"
            )
            wait(lambda: "/dev/null/x.mp4" in Path("log").read_text())
            Path("p.yaml").write_text(
                text.replace("site: b", "site: a") + "# It moves to the other node.\n" * 9
            )
            wait(lambda: len(states("wall")) == 6 and not cluster.workers("b"))
            wait.process.send_signal(signal.SIGINT)


def test_cameras_move_when_a_node_dies_and_each_episode_is_announced_once(cluster):
    began, lamps = time.monotonic(), dict.fromkeys("wxyz", RED)

    def walking():
        """The box comes in after a while, and then paces up and down."""
        return None if not walks else 0.25 + 0.25 * abs((time.monotonic() - began) / 2 % 2 - 1)

    walks, cameras = False, {name: Camera(lambda name=name: scene(lamps[name], walking())) for name in lamps}
    Path("p.yaml").write_text(f"""
        classifier: m.tflite
        regions: {{lamp: [0, 0, 24, 24], path: {{rect: [0, 40, 160, 80], follow: motion}}}}
        sinks:
          - jsonl: results.jsonl
          - events: events.jsonl
          - history: history
          - clips: {{folder: clips, before: 0, after: 0.5, when: {{region: lamp, state: [red, blue]}}}}
          - record: {cluster.folder}/{{stream}}.mp4
          - command: {{run: [sh, -c, cat >> told], when: {{region: lamp, state: [red, blue], for: 1}}}}
        streams: {json.dumps({name: {"source": camera.url} for name, camera in cameras.items()})}
    """)

    def told():
        return sorted((each["stream"], each["state"]) for each in lines("told"))

    def having(kind):
        return {each["stream"] for each in lines("events.jsonl") if each["kind"] == kind}

    def filmed():
        events = HistoryReader(Path("history")).events(Query())
        return sorted((each["stream"], each["state"]) for each in events if each["clip"])

    with running("p.yaml") as wait:
        wait(lambda: [(name, "red") for name in lamps] == told() == filmed())
        walks = True
        wait(lambda: len(having("enter")) == 4)
        moved = sorted(file.stem for file in cluster.own_folder("b").glob("*.mp4"))
        cluster.cut_power("b")
        lamps[moved[0]] = BLUE  # nobody sees it change
        wait(lambda: len(moved) == 2 and having("online") == set(moved) and (moved[0], "blue") in told())
        last = lines("results.jsonl")[-1]["timestamp"]
        wait(
            lambda: any(e["stream"] == moved[1] and e["timestamp"] > last + 3 for e in lines("results.jsonl"))
        )
        wait.process.send_signal(signal.SIGINT)

    assert told() == filmed() == sorted([(moved[0], "blue"), *((name, "red") for name in lamps)])
    assert len(list(Path("clips").glob("*.mp4"))) == 5
    for name in lamps:
        own = [each for each in lines("results.jsonl") if each["stream"] == name and each["region"] == "lamp"]
        assert all(a["frame"] < b["frame"] and a["time"] < b["time"] for a, b in pairwise(own))
        events = [each for each in lines("events.jsonl") if each["stream"] == name]
        story = [each["state"] or each["kind"] for each in events if each["region"] != "path"]
        after = ["change", "offline", "online", "blue" if name == moved[0] else "red"]
        assert story == ["red", *after * (name in moved)]
        visits = {
            kind: [each["track"] for each in events if each["kind"] == kind] for kind in ("enter", "leave")
        }
        assert sorted(visits["enter"]) == sorted(visits["leave"]) == sorted(set(visits["enter"]))
        assert len(read_clip(cluster.own_folder("a") / f"{name}.mp4")) > 10
    kept = HistoryReader(Path("history")).events(Query(region=["lamp"], state=["red"]))
    assert {colour_of_lamp(cv2.imread(each["picture"])[..., ::-1]) for each in kept} == {"red"}
