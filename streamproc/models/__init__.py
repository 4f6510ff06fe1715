"""Finding a model, reading its file and running it. `backends.py` lists what can run one."""

from typing import TYPE_CHECKING

from streamproc.exports import on_first_use
from streamproc.models.files import model_files
from streamproc.models.hub import find_model, is_model_name
from streamproc.models.results import Classification, Head

if TYPE_CHECKING:
    from streamproc.models.classifier import ImageClassifier
else:  # the classifier loads Numba
    __getattr__ = on_first_use(__name__, {"ImageClassifier": f"{__name__}.classifier"})

__all__ = ["Classification", "Head", "ImageClassifier", "find_model", "is_model_name", "model_files"]
