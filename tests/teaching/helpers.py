import av
import cv2
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.support.models import LABELS, Net, head, metadata
from tests.teaching.scenes import save

TINTS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


def patch_model(path, dtype="float32", quantization=None, channels_first=False):
    """A classifier whose embedding is the colour of each cell of a 4x4 grid."""
    net = Net()
    x = picture = net.tensor((1, 3, 32, 48) if channels_first else (1, 32, 48, 3), dtype, quantization)
    if quantization:
        x = net.op("DEQUANTIZE", [x])
    if channels_first:
        x = net.op("TRANSPOSE", [x, net.constant([0, 2, 3, 1], "int32")], (1, 32, 48, 3))
    x = net.op(
        "AVERAGE_POOL_2D", [x], (1, 4, 4, 3), schema.Pool2DOptionsT(schema.Padding.VALID, 12, 8, 12, 8)
    )
    x = net.op("RESHAPE", [x, net.constant([1, 48], "int32")], (1, 48))
    inputs = [x, net.constant(np.tile(np.eye(3), 16)), net.constant(np.zeros(3))]
    scores = net.softmax(net.op("FULLY_CONNECTED", inputs, (1, 3), schema.FullyConnectedOptionsT()))
    stated = metadata([127.5], [127.5], [head("colour", [("labels.txt", LABELS, None)])])
    return net.save(path, [picture], [scores], stated, {"labels.txt": "\n".join(TINTS)})


def tinted(tint, rng, size=(64, 48)):
    """Blotches of one tint. No two such pictures are near copies."""
    blotches = np.clip(rng.normal(TINTS[tint], 30, (6, 8, 3)), 0, 255).astype(np.uint8)
    return cv2.resize(blotches, size)


def write_tints(folder, rng, counts=None, **by_tint):
    """`counts` is by (folder name, tint)."""
    for (name, tint), count in ((counts or {}) | {(tint, tint): n for tint, n in by_tint.items()}).items():
        for index in range(count):
            save(folder / name / f"{index}.png", tinted(tint, rng))
    return folder


def write_video(path, pictures, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        height, width, _ = pictures[0].shape
        stream = container.add_stream("libx264", fps, {"crf": "12"}, width=width, height=height)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return path


def best(classifier, picture):
    """The top label, or None if its score is too low for a state."""
    first = classifier.classify(picture).categories[0]
    return first.label if first.score >= 0.5 else None


def scores(classifier, picture):
    return classifier.classify(picture).heads[0].scores


def contents(folder):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()
    }
