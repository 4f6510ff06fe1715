"""The contenders of the camera benchmarks. Each is a process, which prints lines of JSON.

python -m benchmarks.cameras_peers NAME ARGUMENT...

Each prints {"ready": true} at its first result.
"""

import json
import subprocess
import sys
import time
from itertools import count

import numpy as np

RTSP = {"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "200000"}


def say(**fields) -> None:
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def bare(url: str) -> None:
    """It only receives and decodes, with PyAV."""
    import av

    with av.open(url, options=RTSP) as camera:
        camera.streams.video[0].thread_count = 1
        for number, _ in enumerate(camera.decode(video=0)):
            if not number:
                say(ready=True)


def frigate(url: str, substream: str) -> None:
    """Our imitation of Frigate's design at its best, with the default model in the place of its detector.

    FFmpeg decodes a substream of 5 fps, and the model runs once on a frame that shows motion.
    Another FFmpeg receives the main stream for recordings, and does not decode it.
    """
    import cv2

    import streamproc as sp
    from benchmarks.cameras_footage import SUBSTREAM_SIZE

    cv2.setNumThreads(1)
    classifier, (width, height) = sp.ImageClassifier(threads=1), SUBSTREAM_SIZE
    ffmpeg = (
        "ffmpeg -nostdin -v fatal -threads 1 -rtsp_transport tcp -probesize 32 -analyzeduration 200000 -i"
    )
    yuv = np.empty((height * 3 // 2, width), np.uint8)
    decode = f"{ffmpeg} {substream} -fps_mode passthrough -threads 1 -f rawvideo -pix_fmt yuv420p -"
    with (
        subprocess.Popen(f"{ffmpeg} {url} -c copy -f null -".split()),
        subprocess.Popen(decode.split(), stdout=subprocess.PIPE) as decoder,
    ):
        for number in count():
            if decoder.stdout.readinto(yuv) < yuv.size:
                return
            small = cv2.resize(yuv[:height], (178, 100), interpolation=cv2.INTER_NEAREST)
            small = cv2.GaussianBlur(small, (3, 3), 1)
            if not number:
                say(ready=True)
            if number < 15:  # H.265 is grey until a key frame, and a background of that would show motion
                average = small.astype(np.float32)
            if np.count_nonzero(cv2.absdiff(small, cv2.convertScaleAbs(average)) > 30) > 10:
                classifier.classify(sp.Frame.from_array(yuv, "i420"))
            cv2.accumulateWeighted(small, average, 0.01)


def ours(config: str) -> None:
    """It is ready once every stream has a result. It prints events, and its counts for each line read."""
    import streamproc as sp

    keys = json.loads(config)
    with sp.Pipeline(keys | {"sinks": [{"events": "-"}, *keys.get("sinks", [])]}) as pipeline:
        while not all(stream.classified for stream in pipeline.stats().streams.values()):
            time.sleep(0.2)
        say(ready=True)
        for _ in sys.stdin:
            streams = pipeline.stats().streams.values()
            say(
                classified=[each.classified for each in streams],
                results=[each.classified + each.reused for each in streams],
            )


if __name__ == "__main__":
    {"bare": bare, "frigate": frigate, "ours": ours}[sys.argv[1]](*sys.argv[2:])
