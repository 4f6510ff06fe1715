"""Finding a model, reading its metadata and running it. `model.py` defines what a backend must provide."""

from typing import TYPE_CHECKING, Any

from streamproc.models.companions import model_files
from streamproc.models.hub import find_model, is_model_name
from streamproc.models.results import Classification, Head

if TYPE_CHECKING:
    from streamproc.models.classifier import ImageClassifier
else:

    def __getattr__(name: str) -> Any:
        """The classifier loads Numba, so it is imported on first use."""
        if name != "ImageClassifier":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from streamproc.models.classifier import ImageClassifier

        return ImageClassifier


__all__ = ["Classification", "Head", "ImageClassifier", "find_model", "is_model_name", "model_files"]
