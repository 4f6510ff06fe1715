"""`Embedder`, which turns a prepared picture into one vector of features."""

from streamproc.models.backends import shared_pool
from streamproc.models.model import Fill, Model
from streamproc.models.pool import Placement
from streamproc.ops.base import Array


class Embedder:
    """Runs a model whose one output is features. Several threads may call it at once."""

    def __init__(self, model: Model, placement: Placement) -> None:
        self._pool, self._output = shared_pool(model, placement), model.outputs[0]
        self.shape, self.reserve = self._pool.shapes[0], self._pool.reserve

    def embed(self, fill: Fill) -> Array:
        """The features of the tensor that `fill` writes, as a new float32 vector."""
        return self._output.real_values(self._pool.run(fill)[0].ravel())
