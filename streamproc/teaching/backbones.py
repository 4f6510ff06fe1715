"""The frozen networks that a head is fitted on: built in, or cut from a user's model."""

import hashlib
import logging
import math
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from safetensors import SafetensorError

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.frames import Descriptor, PixelFormat
from streamproc.models import ImageClassifier, cache, is_model_name
from streamproc.models.hub import RESNET_WEIGHTS
from streamproc.models.hub_files import HubFile, download
from streamproc.models.litert.file import LiteRtModel
from streamproc.models.litert.weights import int8_weights
from streamproc.models.model import Model
from streamproc.models.opening import open_model
from streamproc.models.pool import RunnerPool, cpu_pool
from streamproc.models.preparation import PRESETS
from streamproc.ops import Dequantize, Normalize, Operator, Resize, Rgb
from streamproc.ops.base import Array
from streamproc.ops.image import Bgr
from streamproc.teaching import features
from streamproc.teaching.features import LOOK, SIDE, Block
from streamproc.teaching.splicing import PLAIN, with_plain_input

log = logging.getLogger(__name__)

RESNET, DINOV2 = "resnet18", "dinov2-small"
BOTH = f"{RESNET}+{DINOV2}"
MAX_EMBEDDING = 8192  # values

# The commit is fixed so that the name always means the same network.
DINOV2_WEIGHTS = HubFile(
    "facebook/dinov2-small", "model.safetensors", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
)


class _BuiltIn(NamedTuple):
    weights: HubFile
    megabytes: int
    build: Callable[[Path], bytes]
    blocks: tuple[Block, ...]
    share: float  # beside the other
    novelty: tuple[float, float]


_BUILT_IN = {
    RESNET: _BuiltIn(RESNET_WEIGHTS, 47, features.resnet_features, features.RESNET_BLOCKS, 0.4, (0.16, 0.36)),
    DINOV2: _BuiltIn(DINOV2_WEIGHTS, 88, features.dinov2_features, features.DINOV2_BLOCKS, 0.6, (0.26, 0.62)),
}
_NAMES = {RESNET: RESNET, DINOV2: DINOV2, "dinov2": DINOV2, BOTH: BOTH, "both": BOTH}
_opening = threading.Lock()  # so that two threads cannot each make their own


@dataclass(frozen=True, eq=False)
class Extractor:
    """A model whose one output is features."""

    name: str
    model: Model
    blocks: tuple[Block, ...]
    share: float = 1.0
    novelty: tuple[float, float] = (0.1, 0.5)  # the range that the limit for unknown usually needs
    _pools: dict[int, RunnerPool] = field(default_factory=dict)
    _for_zeros: list[Array] = field(default_factory=list)
    _starting: threading.Lock = field(default_factory=threading.Lock)

    def pool(self, threads: int) -> RunnerPool:
        """Its interpreters, which every classifier taught on it shares."""
        with self._starting:
            if threads not in self._pools:
                self._pools[threads] = self.model.own_pool() or cpu_pool(self.model, threads)
            return self._pools[threads]

    def run(self, tensor: Array, threads: int) -> Array:
        """The raw output."""
        return self.pool(threads).run(lambda given: np.copyto(given, tensor))[0]

    def for_zeros(self, threads: int) -> Array:
        """The output for a tensor of zeros, which is worked out once."""
        if not self._for_zeros:
            self._for_zeros.append(self.pool(threads).run(lambda given: given.fill(0))[0])
        return self._for_zeros[0]

    def columns(self) -> Iterator[tuple[Block, slice]]:
        ends = np.cumsum([block.size for block in self.blocks]).tolist()
        return ((block, slice(end - block.size, end)) for block, end in zip(self.blocks, ends, strict=True))

    def features(self, tensor: Array, threads: int) -> Array:
        """Real values, with each block of looks scaled to a length of 1."""
        row = Dequantize(*self.model.outputs[0].quantization or (1, 0)).apply(
            self.run(tensor, threads).ravel()
        )
        if not np.isfinite(row).all():
            raise ModelError(
                f"the backbone {self.name} gives values that are not numbers: check mean and std"
            )
        for block, columns in self.columns():
            if block.kind == LOOK:
                row[columns] /= np.sqrt(row[columns] @ row[columns] + 1e-12)
        return row


@dataclass(frozen=True, eq=False)
class Backbone:
    """Extractors that all take one input tensor."""

    networks: tuple[Extractor, ...]
    pixels: Extractor
    preprocess: tuple[Operator, ...]
    key: bytes | None  # stands for all that its features depend on, if that can be known

    @property
    def name(self) -> str:
        return "+".join(network.name for network in self.networks)

    @property
    def extractors(self) -> tuple[Extractor, ...]:
        return *self.networks, self.pixels

    def step(self, kind: type[Any]) -> Any:
        """The step of its preprocessing that is of this kind, or None."""
        return next((step for step in self.preprocess if isinstance(step, kind)), None)

    def only(self, network: Extractor) -> "Backbone":
        return Backbone((network,), self.pixels, self.preprocess, None)


BackboneName = str | os.PathLike[str] | ImageClassifier | None


def open_backbone(backbone: BackboneName, **options: Any) -> Backbone:
    """None gives both built-in networks. `options` are ImageClassifier's, for how pictures are prepared."""
    name = BOTH if backbone is None else _NAMES.get(backbone.lower()) if isinstance(backbone, str) else None
    if name:
        if others := sorted(options.keys() - {"fit", "filter"}):
            raise ArgumentError(f"{others[0]} applies only to a backbone of your own, not to a built-in one")
        with _opening:
            return _built_in(name, str(options.get("fit", "stretch")), str(options.get("filter", "area")))
    if isinstance(backbone, ImageClassifier):
        if options:
            raise ArgumentError(f"the backbone is a ready classifier, so give {min(options)} to that")
        classifier = backbone
    elif isinstance(backbone, str) and not is_model_name(backbone) and not {".", "/", "\\"} & set(backbone):
        known = f"{RESNET}, {DINOV2}, {BOTH} or a model's file"
        raise ArgumentError(f"backbone must be {known}, not {backbone!r}{suggest(backbone, _NAMES)}")
    else:
        assert backbone is not None
        classifier = ImageClassifier(backbone, threads=1, optimize=False, **options)
    resize, *steps = classifier.preprocess
    whole = replace(cast(Resize, resize), crop_pct=1.0), *steps  # a taught model sees all of its region
    with _opening:
        return _cut_from(classifier._model, classifier._scorers[0].output, whole, classifier._pool)


@lru_cache(maxsize=8)
def _built_in(name: str, fit: str, filter: str) -> Backbone:
    networks = tuple(map(_network, name.split("+")))
    return _backbone(networks, _plain(Resize((SIDE, SIDE), fit, filter)), name.encode())


def _plain(resize: Operator) -> tuple[Operator, ...]:
    return resize, Rgb(), Normalize(PLAIN, PLAIN)


@lru_cache(maxsize=len(_BUILT_IN))
def _network(name: str) -> Extractor:
    built_in, file = _BUILT_IN[name], f"{name}-features-v{features.EDITION}.tflite"
    if not (path := cache.find(file)):
        size = built_in.megabytes
        log.info("preparing %s from %d MB of weights on huggingface.co; later runs work offline", name, size)
        weights = download(built_in.weights, flag="--backbone")
        try:
            data = built_in.build(weights)
        except (OSError, SafetensorError):
            raise ModelError(f"the download {weights} is damaged: delete it and try again") from None
        picture = Descriptor((SIDE, SIDE), PixelFormat.RGB, dtype="float32", layout="nhwc")
        imagenet = Normalize(PRESETS["imagenet"]["mean"], PRESETS["imagenet"]["std"])
        path = cache.store(file, with_plain_input(int8_weights(data) or data, picture, imagenet))
    try:
        return Extractor(name, open_model(path), built_in.blocks, built_in.share, built_in.novelty)
    except (ModelError, OSError) as error:
        raise ModelError(f"cannot use {path}: {error}; delete it, and it is built again") from None


@lru_cache(maxsize=4)
def _cut_from(model: Model, output: int, preprocess: tuple[Operator, ...], held: RunnerPool) -> Backbone:
    """The backbone that gives what `ImageClassifier.embed` does.

    The cache keeps the whole model's pool `held`, so that opening the model again starts no interpreter.
    """
    try:
        cut = model.embedder(output)
    except ModelError as error:
        raise ModelError(f"{model.name} cannot be a backbone, since it gives no embedding: {error}") from None
    if model.batch != 1:
        raise ModelError(
            f"{model.name} cannot be a backbone: it takes {model.batch} pictures at once, not one"
        )
    picture, (resize, colours, normalize, *_) = model.picture, preprocess
    if isinstance(cut, LiteRtModel) and (picture.dtype, picture.format) == ("float32", PixelFormat.RGB):
        assert isinstance(normalize, Normalize) and cut.path
        cut = LiteRtModel(cut.path, with_plain_input(cut.data, picture, normalize, isinstance(colours, Bgr)))
        preprocess = _plain(resize)
    pool = cut.own_pool() or cpu_pool(cut, 1)
    if (size := math.prod(pool.shapes[0])) > MAX_EMBEDDING:
        raise ModelError(
            f"{model.name} embeds in {size:,} values, where a backbone's limit is {MAX_EMBEDDING:,}"
        )
    network = Extractor(model.name, cut, (Block("embedding", LOOK, size, 1, True),), _pools={1: pool})
    # An ONNX model may keep its weights in other files, so its own bytes do not identify it.
    return _backbone((network,), preprocess, cut.data if isinstance(cut, LiteRtModel) else None)


def _backbone(
    networks: tuple[Extractor, ...], preprocess: tuple[Operator, ...], identity: bytes | None
) -> Backbone:
    normalize = next(step for step in preprocess if isinstance(step, Normalize))
    model = LiteRtModel(Path("pixels"), features.pixel_features(networks[0].model, normalize))
    key = identity and hashlib.sha256(identity + repr((features.EDITION, preprocess)).encode()).digest()
    return Backbone(networks, Extractor("pixels", model, features.PIXEL_BLOCKS), preprocess, key)
