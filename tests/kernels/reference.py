"""What the kernels should give, in plain NumPy and float64, and frames to try them on."""

import numpy as np

from streamproc.frames import Frame, Orientation, PixelFormat, Rect
from streamproc.frames.formats import plane_shapes
from streamproc.kernels.sampling import DTYPES, FILTERS, Sampling

FORMATS = [str(format) for format in PixelFormat]
YUV = ["NV12", "NV21", "YV12", "I420", "I422", "I444", "YUYV", "UYVY"]
SHARES = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
COLOURS = [(matrix, full_range) for matrix in SHARES for full_range in (False, True)]
GREY = np.array([0.299, 0.587, 0.114])

# How each EXIF orientation is set upright.
UPRIGHT = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}
STORED = {**UPRIGHT, 6: UPRIGHT[8], 8: UPRIGHT[6]}


def noise(format, size, seed=0, padding=0, **tags):
    """A frame of random bytes, with `padding` spare elements after each row."""
    random, format = np.random.default_rng(seed), PixelFormat(format)
    planes = [
        random.integers(0, 256, (rows, columns + padding, *rest), np.uint8)[:, :columns]
        for rows, columns, *rest in plane_shapes(format, tuple(size))
    ]
    return Frame(planes, *size, format, **tags)


def channels(frame):
    """Views of each channel, by its letter, at its own resolution."""
    first, name = frame.planes[0], str(frame.format).lower()
    if name in ("yuyv", "uyvy"):
        luma = first[..., name.index("y") :: 2].reshape(frame.height, -1)[:, : frame.width]
        return {"y": luma, "u": first[..., name.index("u")], "v": first[..., name.index("v")]}
    if name in ("nv12", "nv21"):
        pairs = np.moveaxis(frame.planes[1], 2, 0)
        return {"y": first, **dict(zip("uv" if name == "nv12" else "vu", pairs, strict=True))}
    if first.ndim == 3:
        return dict(zip(name, np.moveaxis(first, 2, 0), strict=True))
    return dict(zip("yvu" if name == "yv12" else "yuv", frame.planes, strict=False))


def subsampling(format):
    """Pixels to a chroma sample, across and down."""
    return (1, 1) if format == "I444" else (2, 1) if format in ("I422", "YUYV", "UYVY") else (2, 2)


def yuv(frame):
    """Three full-size planes, with chroma repeated."""
    (across, down), found = subsampling(frame.format), channels(frame)
    u, v = (found[c].repeat(down, 0).repeat(across, 1)[: frame.height, : frame.width] for c in "uv")
    return found["y"].astype(float), u.astype(float), v.astype(float)


def unclamped_rgb(frame):
    """As stored."""
    if frame.format not in YUV:
        return np.dstack([channels(frame)[c] for c in ("yyy" if frame.format == "GRAY" else "rgb")]).astype(
            float
        )
    (y, u, v), (kr, kb) = yuv(frame), SHARES[frame.matrix]
    u, v = u - 128, v - 128
    if not frame.full_range:
        y, u, v = (y - 16) * 255 / 219, u * 255 / 224, v * 255 / 224
    red, blue = y + 2 * (1 - kr) * v, y + 2 * (1 - kb) * u
    return np.dstack([red, (y - kr * red - kb * blue) / (1 - kr - kb), blue])


def upright_rgb(frame):
    return UPRIGHT[frame.orientation](unclamped_rgb(frame).clip(0, 255))


def encoded(rgb, format, matrix, full_range):
    """The channels that a format holds for a float RGB picture, unrounded."""
    if format not in YUV:
        rgba = dict(zip("rgb", np.moveaxis(rgb, 2, 0), strict=True))
        return {"y": rgb @ GREY} if format == "GRAY" else rgba
    kr, kb = SHARES[matrix]
    y = rgb @ [kr, 1 - kr - kb, kb]
    u, v = (rgb[..., 2] - y) / (2 * (1 - kb)), (rgb[..., 0] - y) / (2 * (1 - kr))
    if not full_range:
        y, u, v = y * 219 / 255 + 16, u * 224 / 255, v * 224 / 255
    return {"y": y, "u": shrunk(u + 128, format), "v": shrunk(v + 128, format)}


def shrunk(plane, format):
    """Means over each chroma sample's pixels."""
    across, down = subsampling(format)
    plane = np.pad(plane, [(0, -len(plane) % down), (0, -plane.shape[1] % across)], "edge")
    return plane.reshape(len(plane) // down, down, -1, across).mean(axis=(1, 3))


def weights(filter, length, scaled):
    """The (scaled, length) matrix that resamples one axis."""
    matrix, ratio = np.zeros((scaled, length)), length / scaled
    for n, row in enumerate(matrix):
        if filter == "nearest":
            row[(2 * n + 1) * length // (2 * scaled)] = 1
        elif filter == "area" and ratio > 1:
            row[:] = np.diff(np.arange(length + 1).clip(n * ratio, (n + 1) * ratio)) / ratio
        else:
            centre = np.clip((n + 0.5) * ratio - 0.5, 0, length - 1)
            row[:] = (1 - abs(np.arange(length) - centre)).clip(0)
    return matrix


def sampled(frame, sampling):
    """A `Sampling`, step by step, before rounding. As in the kernels, RGB is clamped after resampling."""
    s = sampling
    x, y, width, height = s.roi
    rgb = UPRIGHT[s.orientation](unclamped_rgb(frame))[y : y + height, x : x + width]
    down, across = weights(s.filter, height, s.scaled[1]), weights(s.filter, width, s.scaled[0])
    rgb = np.dstack([down @ rgb[..., c] @ across.T for c in range(3)]).clip(0, 255)
    (x, y, width, height), (left, top) = s.keep, s.at
    canvas = np.zeros((s.size[1], s.size[0], 3))
    canvas[top : top + height, left : left + width] = rgb[y : y + height, x : x + width]
    canvas = {"rgb": canvas, "bgr": canvas[..., ::-1], "gray": canvas @ GREY[:, None]}[s.channels]
    values = canvas * s.scale[: canvas.shape[2]] + s.offset[: canvas.shape[2]]
    if "int" in s.dtype:
        values = values.clip(np.iinfo(s.dtype).min, np.iinfo(s.dtype).max)
    return np.moveaxis(values, 2, 0) if s.layout == "nchw" else values


def random_rect(random, within):
    width, height = (int(random.integers(1, side + 1)) for side in within)
    x, y = (int(random.integers(spare + 1)) for spare in (within[0] - width, within[1] - height))
    return Rect(x, y, width, height)


def random_sampling(random, stored_size):
    """One in four has no resampling, and half are padded."""
    orientation = Orientation(int(random.integers(1, 9)))
    roi = random_rect(random, orientation.map_size(stored_size))
    scaled = roi.size if random.random() < 0.25 else tuple(random.integers(1, 80, 2).tolist())
    keep = random_rect(random, scaled) if random.random() < 0.5 else Rect(0, 0, *scaled)
    left, top, right, bottom = (random.integers(0, 5, 4) * random.integers(2)).tolist()
    return Sampling(
        orientation,
        roi,
        scaled,
        keep,
        at=(left, top),
        size=(left + keep.width + right, top + keep.height + bottom),
        filter=str(random.choice(FILTERS)),
        channels=str(random.choice(["rgb", "bgr", "gray"])),
        layout=str(random.choice(["nhwc", "nchw"])),
        dtype=str(random.choice(DTYPES)),
        scale=tuple(random.uniform(-1.5, 1.5, 3).tolist()),
        offset=tuple(random.uniform(-100, 150, 3).tolist()),
    )
