"""The contenders of the cameras benchmark. Each is a process, which prints a line once it has a frame.

python -m benchmarks.cameras_peers NAME URL [COUNT]
"""

import subprocess
import sys

import cv2
import numpy as np

SIZE = 1920, 1080


def model():
    """The default model in plain LiteRT, in the form that streamproc runs on this machine."""
    from ai_edge_litert.interpreter import Interpreter

    import streamproc as sp
    from streamproc.models import find_model
    from streamproc.models.litert.weights import int8_resnet

    data = find_model("resnet18").read_bytes()
    int8 = "int8 weights" in sp.ImageClassifier(threads=1).runs_on
    interpreter = Interpreter(model_content=int8_resnet(data, 224) if int8 else data, num_threads=1)
    interpreter.allocate_tensors()
    index = interpreter.get_input_details()[0]["index"]

    def classify(rgb: np.ndarray) -> None:
        interpreter.set_tensor(index, ((cv2.resize(rgb, (224, 224)).astype(np.float32) - 114) / 58)[None])
        interpreter.invoke()

    return classify


def script(url: str) -> None:
    """The usual OpenCV loop."""
    classify, camera = model(), cv2.VideoCapture(url)
    print(camera.read()[0], flush=True)
    while (bgr := camera.read()[1]) is not None:
        classify(bgr[..., ::-1])


def gated(url: str) -> None:
    """As Frigate does: FFmpeg decodes everything and drops to 5 fps, and motion in a small picture gates."""
    command = (
        f"ffmpeg -v error -threads 1 -rtsp_transport tcp -i {url} -vf fps=5 -f rawvideo -pix_fmt yuv420p -"
    )
    classify, yuv, average = model(), np.empty((SIZE[1] * 3 // 2, SIZE[0]), np.uint8), None
    with subprocess.Popen(command.split(), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as decoder:
        while decoder.stdout.readinto(yuv) == yuv.size:
            small = cv2.GaussianBlur(
                cv2.resize(yuv[: SIZE[1]], (178, 100), interpolation=cv2.INTER_NEAREST), (3, 3), 1
            )
            if average is None:
                average = small.astype(np.float32)
                print(True, flush=True)
            if np.count_nonzero(cv2.absdiff(small, cv2.convertScaleAbs(average)) > 30) > 10:
                classify(cv2.cvtColor(yuv, cv2.COLOR_YUV2RGB_I420))
            cv2.accumulateWeighted(small, average, 0.01)


def ours(url: str, decode: str, count: int) -> None:
    """With the default model and gate. Each line that it reads is answered with the frames so far."""
    import streamproc as sp

    streams = {str(number): {} for number in range(count)}
    with sp.Pipeline(
        {"source": {"uri": url, "decode": decode}, "gate": True, "streams": streams}
    ) as pipeline:
        print(next(iter(pipeline)).frame, flush=True)
        for _ in sys.stdin:
            stats = pipeline.stats()
            print(stats.captured, stats.classified, stats.undecoded, stats.online, flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    name, url, *count = sys.argv[1:]
    {"script": script, "gated": gated}[name](url) if name in ("script", "gated") else ours(
        url, name, int(*count or [1])
    )
