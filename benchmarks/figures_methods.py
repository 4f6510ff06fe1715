"""The words of docs/figures.md: each section's method, and the benchmarks that fill it."""

from typing import NamedTuple


class Section(NamedTuple):
    title: str
    commands: list[str]  # each follows `python -m benchmarks.`
    method: str
    installs: tuple[str, ...] = ()  # folders of .venv, with packages that only this section may see
    by_default: bool = True  # if not, it is measured only when it is named


INTRODUCTION = """\
`make bench` wrote this page, on this machine: {hardware}. Settings are the defaults unless a row says
otherwise. Contenders take turns or run side by side, so trust the ratios more than the times. To run
one benchmark, use `python -m benchmarks.NAME`.

The videos are Intel's sample videos (CC BY 4.0), whose visits are model-labelled, and PETS 2009 and
MOT16 with MOTChallenge's boxes (CC BY-NC-SA 3.0). The pictures are samples of rps-cv (DrGFreeman, CC
BY-SA 4.0), PKLot (Almeida and others, CC BY 4.0) and TrashNet (Thung and Yang, MIT). They were at hand
while the defaults were chosen, so other footage may do worse."""

SECTIONS = [
    Section(
        "One camera",
        ["cameras still busy changes"],
        """\
A 1080p camera is served over loopback RTSP, at 15 fps and 4 Mbit/s, with sensor noise and a key frame
every two seconds. The still scene is an empty room, and the busy one a square full of people. Each
contender is a new process, and all its CPU time counts. Ours has the default model and an `events`
sink; with a substream, it also keeps a history and clips. *Frigate's design* is our imitation of it at
its best: FFmpeg decodes a 640x360 substream at 5 fps and only receives the main stream, and the same
model runs on frames that show motion.""",
    ),
    Section(
        "Many cameras",
        ["fleet still overload states"],
        """\
The same cameras, with H.264, in one process. Their key frames coincide, and their server shares the
cores. `still` has `decode: auto`. In `overload` every frame's scores are written, and in `states` they
are not. The results of `states` fall under overload because a larger share of them need the model: 33
cameras give it about 1.4 times the work of 11, and decoding gets what is left.""",
    ),
    Section(
        "People",
        ["built_in", "tracking identity crossings speed live", "following videos"],
        """\
First comes the built-in detector. Its peer is YOLOX-Nano, run five times a second while anything moves,
as Frigate would. Each cost is that of a whole new process. Then come detectors' files, beside
supervision's ByteTrack on the same boxes. IDF1 measures how well people keep their numbers, and 1 is
best. Last comes `follow: motion`, beside OpenCV's MOG2 at the best of four settings.""",
    ),
    Section(
        "Teaching",
        ["teaching --draws 10", "teaching_speed --pictures 60", "relearning"],
        """\
Examples are drawn from a set's `train` folder, and scored on its `test` folder, which for parking is
other days. The peer is Teachable Machine's recipe as we rebuilt it: MobileNetV1 0.25, a layer of 100
units and 50 epochs of Adam. Accuracy is balanced. Unknown means a top score under 0.5: it should be rare
for a set's *own* pictures, and usual for *other* sets'. The last column says how often teaching chose each
backbone. The last times run from a new example, or a press on the page, until a running pipeline uses it.""",
    ),
    Section(
        "Teaching at night",
        ["teaching_night"],
        """\
Each model is taught ten daytime examples a class, and then also five night examples of one class. **The
nights are simulated**, by code that teaching does not share. No setting was chosen on the held-out one.""",
    ),
    Section(
        "The default model",
        ["runtimes --only speed"],
        """\
ResNet-18 runs on one thread, from a prepared picture to scores. The peers' int8 forms are calibrated on
other pictures first. The change is the largest difference from a picture's float scores.""",
        installs=("openvino",),
    ),
    Section(
        "A frame to labels",
        ["classify", "pipeline"],
        """\
A 1080p NV21 frame goes through MobileNetV1 0.25 in float. The *floor* is the least possible work:
reading the frame once, and the model. The pipeline includes its queue, states and a JSONL file, where
the bare loops keep no order and only call `classify`.""",
    ),
    Section(
        "Kernels",
        ["kernels --summary", "kernels --threads"],
        """\
Everything runs on one thread, on a photograph that stays in the cache, and writes into buffers made
beforehand. Our time includes our Python and its checks. Each peer's output is first compared with ours.
Where a peer has no single call, its shortest chain of calls is timed. The ratios are our speed over the
fastest peer's.

![Speed against the fastest of libyuv, OpenCV and swscale](images/kernels.svg)""",
    ),
    Section(
        "Messages and clips",
        ["events webhook history clip"],
        "Each event has a 1080p picture, and the receiver is on loopback.",
    ),
    Section(
        "A cluster",
        ["cluster"],
        """\
Only the driver's CPU time is counted. That does not depend on what a worker did, so the cameras are
tiny videos of 15 fps with a tiny model. The driver has a history, an alert and the page.""",
    ),
    Section(
        "A long run",
        ["soak 90"],
        """\
Only `make bench ARGS=a-long-run` measures this section. Four RTSP cameras run with the built-in detector,
rules, a history and clips. Two show a known episode every 45 seconds, which three destinations must get
once. The cameras, the broker and the destinations keep failing. For the first 36 minutes the process is
also killed about once a minute. Then it is left alive, so that a leak would show. A *copy* has the same id:
a destination gets one if it took a message but its answer was lost.""",
        by_default=False,
    ),
]

NOT_MEASURED = """\
## The GPU

**These were not measured again for this version.** They are from `devices` at bfa96a0, on an NVIDIA
H200, against one thread of its host's Intel Xeon. A call of the default model took 6.1 ms where the CPU
took 72.6, with the same scores, and a pipeline gave 411 results a second. The small MobileNet gained
only 1.2 times."""
