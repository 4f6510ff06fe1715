"""A `.tflite` file, read once and checked to be an image classifier."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import ai_edge_litert

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.frames import Size
from streamproc.models.litert import cpu
from streamproc.models.litert.embedded import BUILT_IN_GRAPH, PRESET_KEY, read_embedded
from streamproc.models.litert.graph import TfliteGraph, text
from streamproc.models.litert.weights import int8_resnet, int8_weights, round_balanced
from streamproc.models.model import (
    INT8_WEIGHTS,
    MAX_VALUES,
    Choice,
    Model,
    Runner,
    Stated,
    only_input,
    score_outputs,
)
from streamproc.models.pool import RunnerPool

WEIGHTED = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}  # their inputs: values, weights, bias
DETECTION_OPERATOR = "TFLite_Detection_PostProcess"
_USUAL_SIGNATURE = "serving_default"


class LiteRtModel(Model):
    """`data` always has the chosen signature as its first subgraph, with only outputs that may be scores."""

    runtime = f"LiteRT {ai_edge_litert.__version__}"

    def __init__(
        self,
        path: Path,
        data: bytes,
        stated: Sequence[Stated] = (),
        size: Size | None = None,
        signature: str | None = None,
    ) -> None:
        self.path, self.data = path, data
        self._check_kind()
        cpu.verify(data)
        try:
            self._read(path.name, TfliteGraph(data), stated, size, signature)
        except ArgumentError:
            raise
        except (ValueError, IndexError, TypeError):
            raise ModelError("it is a .tflite file, but its graph is incomplete") from None

    def _check_kind(self) -> None:
        """Before LiteRT sees the file, since it crashes on a detection operator that has no options."""
        if DETECTION_OPERATOR.encode() in self.data:
            raise ModelError("it is an object detector, not an image classifier: a detector goes in `follow`")

    def _read(
        self,
        name: str,
        graph: TfliteGraph,
        stated: Sequence[Stated],
        size: Size | None,
        signature: str | None,
    ) -> None:
        signatures = {text(each.signatureKey): each for each in graph.file.signatureDefs or ()}
        key = _choose_signature(signatures, signature)
        self.signatures = tuple(sorted(signatures, key=lambda each: each != key))
        subgraph = signatures[key].subgraphIndex if key in signatures else 0
        aliases = {out.tensorIndex: text(out.name) for out in signatures[key].outputs} if key else {}
        if subgraph:
            graph.make_main(subgraph)
        main = graph.main
        self.operators = tuple(map(graph.kind, main.operators))
        largest = max(abs(math.prod(tensor.shape or ())) for tensor in main.tensors)
        if largest > MAX_VALUES:
            raise ModelError(f"it has a tensor of {largest:,} values, where the limit is {MAX_VALUES:,}")
        picture = only_input([*map(graph.tensor, main.inputs)])
        embedded = read_embedded(self.data, graph.metadata, len(main.outputs), subgraph)
        super().__init__(name, picture, [*embedded, *stated], size)

        kept = score_outputs([*map(graph.tensor, main.outputs)])
        network, outputs = graph.network(), [main.outputs[index] for index in kept]
        self.outputs = tuple(
            replace(
                graph.tensor(index),
                made_by=network.made_by(index),
                is_features=network.is_features(index, outputs),
                alias=aliases.get(index, ""),
            )
            for index in outputs
        )
        self.stated = tuple(
            replace(each, heads=tuple(each.heads[index] for index in kept if each.heads))
            for each in self.stated
        )
        self.white = network.white() or _quantised_white(graph)
        weights = (op.inputs[1] for op in main.operators if graph.kind(op) in WEIGHTED)
        self.quantized = any("int" in graph.dtype(index) for index in weights)
        self.forms = ("int8", "float") if self.quantized else (INT8_WEIGHTS,)
        self.stateful = any(tensor.isVariable for tensor in main.tensors)
        marked = text(main.name) == BUILT_IN_GRAPH and graph.metadata(PRESET_KEY) is not None
        self.built_in = marked and not self.quantized
        if subgraph or outputs != main.outputs:
            graph.set_outputs(outputs)
            self.data = graph.serialize()

    def runner(self, threads: int) -> Runner:
        return cpu.Interpreter(self, threads)

    def embedder(self, output: int) -> Model:
        if "edgetpu-custom-op" in self.operators:
            return super().embedder(output)
        graph = TfliteGraph(self.data)
        index = graph.network().embedding(graph.main.outputs[output])
        graph.set_outputs([index])
        model = self._with(graph.serialize())
        model.outputs = (graph.tensor(index),)
        return model

    def in_form(self, form: str) -> Model | None:
        if form == INT8_WEIGHTS and self.built_in:
            data = int8_resnet(self.data, self.picture.size[0])
        elif form == INT8_WEIGHTS:
            data = int8_weights(self.data, round_balanced)
        else:
            from streamproc.models.litert.rewrite import rewrite

            data = rewrite(self.data, form)
        return self._with(data) if data else None

    def on_gpu(self, approximate: bool) -> RunnerPool:
        from streamproc.models.litert.gpu import gpu_pool

        return gpu_pool(self, approximate)

    def on_delegate(self, threads: int, library: str, options: Mapping[str, str]) -> RunnerPool:
        return cpu.delegate_pool(self, threads, library, options)

    def _with(self, data: bytes) -> "LiteRtModel":
        model = copy.copy(self)
        model.data = data
        return model


def _choose_signature(signatures: dict[str, Any], wanted: str | None) -> str | None:
    if wanted is None:
        first = next((key for key, each in signatures.items() if each.subgraphIndex == 0), None)
        return _USUAL_SIGNATURE if _USUAL_SIGNATURE in signatures else first
    if wanted not in signatures:
        known = f"it has {', '.join(signatures) or 'none'}{suggest(wanted, signatures)}"
        raise ArgumentError(f"the model has no signature {wanted!r}: {known}")
    return wanted


def _quantised_white(graph: TfliteGraph) -> Choice | None:
    """The input for a white pixel (255 or 1), judged by the range that the input was quantised for."""
    first = graph.main.operators[0]
    quantised = graph.kind(first) == "QUANTIZE" and first.inputs == graph.main.inputs
    tensor = graph.tensor(first.outputs[0] if quantised else graph.main.inputs[0])
    if tensor.quantization and tensor.dtype in ("uint8", "int8"):
        scale, zero_point = tensor.quantization
        if zero_point == (0 if tensor.dtype == "uint8" else -128):
            for white in 255.0, 1.0:
                if 0.8 < 255 * scale / white < 1.05:
                    return Choice(white, f"the model was quantised for pixels of 0 to {white:.0f}")
    return None
