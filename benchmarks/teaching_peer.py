"""Teachable Machine's recipe: MobileNetV1 0.25, a layer of 100 units, and 50 epochs of Adam.

It trains on every example, where Teachable Machine holds 15% back.
"""

from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.litert_model.litert_model import Model

UNITS, EPOCHS, BATCH, RATE = 100, 50, 16, 0.001


def mobilenet_features(model: Path, files: list[Path]) -> np.ndarray:
    """The pooled last layer, for the centre square of each picture."""
    whole = Model.load_from_file(model)
    graph = whole.subgraph(0)
    for signature in whole.signatures:
        whole.remove_signature(signature.key)
    graph.set_outputs([op.outputs[0] for op in graph.ops if op.name == "AVERAGE_POOL_2D"])
    interpreter = Interpreter(model_content=bytes(whole.serialize()))
    interpreter.allocate_tensors()
    rows = []
    for file in files:
        picture = cv2.imread(str(file))[..., ::-1]
        side = min(picture.shape[:2])
        top, left = ((length - side) // 2 for length in picture.shape[:2])
        square = cv2.resize(picture[top : top + side, left : left + side], (224, 224))
        interpreter.set_tensor(
            interpreter.get_input_details()[0]["index"], np.float32(square[None] / 127.5 - 1)
        )
        interpreter.invoke()
        rows.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).ravel())
    return np.array(rows)


def predict(train: np.ndarray, classes: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The class of each row of `test`."""
    targets = np.eye(classes.max() + 1)[classes]
    shapes = (train.shape[1], UNITS), (UNITS, targets.shape[1])
    first, second = (rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes)
    parameters = [first, bias := np.zeros(UNITS), second]
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    step = 0
    for _ in range(EPOCHS):
        for batch in np.split(rng.permutation(len(train)), range(BATCH, len(train), BATCH)):
            hidden = np.maximum(train[batch] @ first + bias, 0)
            logits = hidden @ second
            odds = np.exp(logits - logits.max(1, keepdims=True))
            error = (odds / odds.sum(1, keepdims=True) - targets[batch]) / len(batch)
            back = error @ second.T * (hidden > 0)
            gradients, step = (train[batch].T @ back, back.sum(0), hidden.T @ error), step + 1
            for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient**2 - square)
                parameter -= RATE * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-7)
    return (np.maximum(test @ first + bias, 0) @ second).argmax(1)
