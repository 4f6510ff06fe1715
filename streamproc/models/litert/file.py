"""Reads a `.tflite` file as a `Model`."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.frames import Size
from streamproc.models.litert.graph import WEIGHTED, TfliteGraph, text
from streamproc.models.litert.metadata import BUILT_IN_GRAPH, PRESET_KEY, read_facts
from streamproc.models.model import MAX_VALUES, BoxOperator, Choice, Facts, Model, one_line
from streamproc.models.published import naming_damage

EDGE_TPU_OPERATOR = "edgetpu-custom-op"
_BOX_OPERATOR = "TFLite_Detection_PostProcess"
_USUAL_SIGNATURE = "serving_default"
_DAMAGED = "it is a .tflite file, but truncated or damaged"


class TfliteModel(Model):
    """`data` always has the chosen signature as its first subgraph, with only outputs that may be scores."""

    format = "tflite"

    def __init__(
        self,
        path: Path,
        data: bytes,
        facts: Sequence[Facts] = (),
        size: Size | None = None,
        signature: str | None = None,
    ) -> None:
        self.path, self.data = path, data
        if _BOX_OPERATOR.encode() in data:
            self.box_operator = _box_operator(data)
        _verify(data)
        graph = TfliteGraph(self.data)
        signatures = {text(each.signatureKey): each for each in graph.file.signatureDefs or ()}
        key = _choose_signature(signatures, signature)
        self.signatures = tuple(sorted(signatures, key=lambda each: each != key))
        subgraph = signatures[key].subgraphIndex if key in signatures else 0
        aliases = {out.tensorIndex: text(out.name) for out in signatures[key].outputs} if key else {}
        graphs = graph.file.subgraphs  # no operator calls a signature's subgraph, so it can move to the front
        graphs[0], graphs[subgraph] = graphs[subgraph], graphs[0]
        main = graph.main
        self.operators = tuple(map(graph.kind, main.operators))
        largest = max(abs(math.prod(tensor.shape or ())) for tensor in main.tensors)
        if largest > MAX_VALUES:
            raise ModelError(f"it has a tensor of {largest:,} values, where the limit is {MAX_VALUES:,}")
        embedded = read_facts(self.data, graph, subgraph)
        super().__init__(path.name, [*map(graph.tensor, main.inputs)], [*embedded, *facts], size)

        kept = self.score_outputs([*map(graph.tensor, main.outputs)])
        network, outputs = graph.network(), [main.outputs[index] for index in kept]
        self.outputs = tuple(
            network.describe(index, replace(graph.tensor(index), alias=aliases.get(index, "")), outputs)
            for index in outputs
        )
        self.facts = tuple(
            replace(each, heads=tuple(each.heads[index] for index in kept if each.heads))
            for each in self.facts
        )
        self.white = network.white() or _quantised_white(graph)
        weights = (op.inputs[1] for op in main.operators if graph.kind(op) in WEIGHTED)
        self.quantized = any("int" in graph.dtype(index) for index in weights)
        self.stateful = any(tensor.isVariable for tensor in main.tensors)
        marked = text(main.name) == BUILT_IN_GRAPH and graph.metadata(PRESET_KEY) is not None
        self.built_in = marked and not self.quantized
        if subgraph or outputs != main.outputs:
            graph.set_outputs(outputs)
            self.data = graph.serialize()

    def embedding_model(self, output: int) -> Model:
        if EDGE_TPU_OPERATOR in self.operators:
            return super().embedding_model(output)
        graph = TfliteGraph(self.data)
        index = graph.network().embedding(graph.main.outputs[output])
        graph.set_outputs([index])
        return self.with_data(graph.serialize(), graph.tensor(index))


def _verify(data: bytes) -> None:
    """Have LiteRT check every offset in the file, and that it knows the operators. Nothing is allocated."""
    try:
        Interpreter(model_content=data)
    except (ValueError, RuntimeError) as error:
        if re.search("not a valid Flatbuffer|out of range offset", str(error), re.IGNORECASE):
            raise ModelError(_DAMAGED) from None
        raise ModelError(f"LiteRT cannot load it: {one_line(error)}") from None


def _box_operator(data: bytes) -> BoxOperator | None:
    """Read a detector's operator before LiteRT does, since LiteRT crashes if it has no options."""
    try:
        graph, result = TfliteGraph(data), None
        found = [op for op in graph.main.operators if graph.kind(op) == _BOX_OPERATOR]
    except Exception:  # nothing has checked the file's offsets yet
        raise ModelError(_DAMAGED) from None
    for operator in found:
        if operator.customOptions is None or not len(operator.customOptions):
            raise ModelError(f"it is an object detector, but its {_BOX_OPERATOR} operator has no options")
        with naming_damage(f"its {_BOX_OPERATOR} operator"):
            is_last = sorted(operator.outputs) == sorted(outputs := graph.main.outputs)
            classes = int(flexbuffers.Loads(bytes(operator.customOptions))["num_classes"])
            result = BoxOperator(tuple(map(outputs.index, operator.outputs)) if is_last else (), classes)
    return result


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
