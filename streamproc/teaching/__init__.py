"""Teaching a classifier its classes from a folder of examples. Names load on first use.

folder ─► reading ─► backbones ─► examples ─► choice, ridge, unknown ─► head ─► live, or export
                                   (cache)                               └────► report ─► page
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamproc.teaching.demo import write_demo_examples as write_demo_examples
    from streamproc.teaching.evaluation import evaluate as evaluate
    from streamproc.teaching.folder import folder_stamp as folder_stamp
    from streamproc.teaching.live import lesson_of as lesson_of
    from streamproc.teaching.live import taught_classifier as taught_classifier
    from streamproc.teaching.lost import has_held_examples as has_held_examples
    from streamproc.teaching.report import Report as Report
    from streamproc.teaching.training import train as train
else:
    _HOMES = {
        "Report": "report",
        "evaluate": "evaluation",
        "folder_stamp": "folder",
        "has_held_examples": "lost",
        "lesson_of": "live",
        "taught_classifier": "live",
        "train": "training",
        "write_demo_examples": "demo",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
