"""The flags that `run`, `demo`, `bench` and `explain` share, and the keys that they set."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from streamproc.cli.terminal import show_logs

if TYPE_CHECKING:
    from streamproc.config.document import Document
    from streamproc.models import ImageClassifier

Flags = dict[str, Any]


class _Flag(NamedTuple):
    section: str  # where its key is; a limit's is at the top level
    kind: type
    metavar: str  # blank for a switch, or the help would show <bool>
    help: str


_PANELS = {"source": "Source", "classifier": "Model", "": "Limits", "sinks": "Outputs", "logs": "Options"}
_FLAGS = {
    "orientation": _Flag("source", str, "1-8", "How the pixels lie, as in EXIF. To rotate them 90, 180 "
                         "or 270 degrees clockwise: 6, 3 or 8."),
    "size": _Flag("source", str, "WxH", "The size to ask of a camera."),
    "pixel_format": _Flag("source", str, "FORMAT", "The format to ask of a camera, such as nv21."),
    "fps": _Flag("source", float, "F", "The rate of a camera, or of frames that have none."),
    "raw": _Flag("source", str, "WxH:FORMAT", "Read frames that have no header."),
    "realtime": _Flag("source", bool, " ", "Play a file like a camera, dropping frames if need be."),
    "matrix": _Flag("source", str, "MATRIX", "YUV colour: bt601, bt709 or bt2020."),
    "full_range": _Flag("source", bool, " ", "YUV levels run from 0 to 255."),
    "decode": _Flag("source", str, "MODE", "all (the default), keyframes, or auto: key frames while the "
                    "scene is still, and every frame while it changes."),
    "start": _Flag("source", float, "S", "Begin S seconds into a file."),
    "end": _Flag("source", float, "S", "End S seconds into a file."),
    "recursive": _Flag("source", bool, " ", "Read a folder's subfolders too."),
    "loop": _Flag("source", bool, " ", "Start a file again at its end."),
    "fingerprint": _Flag("source", str, "SHA256", "Trust the camera whose certificate has this fingerprint."),
    "ca": _Flag("source", Path, "PEM", "Check the camera's certificate against this file."),
    "no_verify": _Flag("source", bool, " ", "Accept any certificate, even an impostor's."),
    "model": _Flag("classifier", str, "MODEL", "A .tflite, .onnx or ZIP file, hf://owner/repo/file, "
                   "resnet18 (the default) or resnet18-160."),
    "teach": _Flag("classifier", Path, "FOLDER", "In place of a model, learn from this folder, which has "
                   "one subfolder of examples for each class."),
    "backbone": _Flag("classifier", str, "NAME|FILE", "With --teach: resnet18, dinov2-small, both, or your "
                      "own model."),
    "labels": _Flag("classifier", str, "PATH", "A text, JSON, YAML or CSV file of labels."),
    "preset": _Flag("classifier", str, "NAME", "teachable-machine, ultralytics or imagenet."),
    "mean": _Flag("classifier", str, "N[,N,N]", "Subtracted from pixels, which are 0 to 255."),
    "std": _Flag("classifier", str, "N[,N,N]", "What pixels are then divided by."),
    "fit": _Flag("classifier", str, "FIT", "stretch, crop or pad."),
    "activation": _Flag("classifier", str, "NAME", "auto, softmax, sigmoid or none."),
    "channels": _Flag("classifier", str, "rgb|bgr", "The order of colours that the model takes."),
    "model_size": _Flag("classifier", str, "WxH", "The input's size, for a model that takes any."),
    "model_output": _Flag("classifier", str, "NAME|N", "The one output to use."),
    "signature": _Flag("classifier", str, "NAME", "Which of a .tflite's signatures runs."),
    "groups": _Flag("classifier", str, "NAME,NAME", "Count ImageNet's classes as one, such as cat,dog,bird."),
    "max_results": _Flag("classifier", int, "N", "Categories in each result (3)."),
    "device": _Flag("classifier", str, "DEVICE", "cpu (the default), gpu or auto."),
    "optimize": _Flag("classifier", bool, " ", "Find the fastest equivalent form of the model."),
    "no_optimize": _Flag("classifier", bool, " ", "Run the model exactly as it is, with no int8 weights."),
    "verbose": _Flag("logs", bool, " ", "Show the libraries' logs too."),
    "frames": _Flag("", int, "N", "Stop after N frames."),
    "seconds": _Flag("", float, "S", "Stop S seconds after warm-up."),
    "max_fps": _Flag("", float, "F", "Classify at most F frames a second."),
    "gate": _Flag("", bool, " ", "Skip the model while nothing changes."),
    "follow": _Flag("", str, "motion|FILE", "Follow each subject that moves, or that this .tflite detector "
                    "finds, and classify it by itself."),
    "headless": _Flag("sinks", bool, " ", "Open no window."),
    "jsonl": _Flag("sinks", str, "PATH|-", "Write a JSON line for each result."),
    "events": _Flag("sinks", str, "PATH|-", "Write a JSON line for each change of state, visit and outage."),
    "timeline": _Flag("sinks", str, "PATH|-", "Write a CSV row for each visit, or span of a known state."),
    "history": _Flag("sinks", Path, "FOLDER", "Keep each event and its picture, for `streamproc history`."),
    "record": _Flag("sinks", Path, "PATH", "Record the video with its overlay."),
    "web": _Flag("sinks", str, "[HOST:]PORT", "Serve the browser view. Off loopback, set STREAMPROC_TOKEN."),
    "edit": _Flag("sinks", bool, " ", "Let the browser view change regions, and save them in the YAML file."),
    "save_input": _Flag("sinks", Path, "PATH", "Save the exact picture that the model is first given."),
}  # fmt: skip
_KEYS = {"pixel_format": "format", "model_size": "size", "model_output": "output", "no_optimize": "optimize",
         "no_verify": "verify"}  # fmt: skip
_REPLACES = {
    "model": ("teach", "backbone"),
    "teach": ("model", "labels", "preset", "mean", "std", "activation"),
}


def with_flags(
    *sections: str, but: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of these sections, or of all. It gets those that are used as `flags`."""
    chosen = [
        name for name, flag in _FLAGS.items() if flag.section in (sections or _PANELS) and name not in but
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in chosen}
            show_logs(values.pop("verbose"))
            command({name: v for name, v in values.items() if v is not None and v is not False}, **arguments)

        parameters = [*list(inspect.signature(command).parameters.values())[1:], *map(_parameter, chosen)]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _spelt(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str) -> inspect.Parameter:
    flag = _FLAGS[name]
    option = typer.Option(
        _spelt(name),
        *["-v"] * (name == "verbose"),
        metavar=flag.metavar,
        help=flag.help,
        rich_help_panel=_PANELS[flag.section],
    )
    kind, default = (bool, False) if flag.kind is bool else (flag.kind | None, None)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


def classifier_for(flags: Flags, threads: int | None = None) -> "ImageClassifier":
    from streamproc.config.checking import check
    from streamproc.config.specs import model_spec
    from streamproc.runtime.loading import load

    arguments = check(document_for("demo", flags)).classifier.arguments()
    return load(model_spec(arguments | ({"threads": threads} if threads else {})))


def document_for(source: str, flags: Flags) -> "Document":
    """A YAML file or a lone source, with the flags laid over it. A flag's path is relative to here."""
    from streamproc.cli import web_flags
    from streamproc.config import edits
    from streamproc.config.classifier_schema import BACKBONES
    from streamproc.models import is_model_name
    from streamproc.sinks.registry import SINKS

    document = edits.document_at(source)
    if isinstance(document.data, dict):
        document.data.setdefault("sinks", ["window"])
    for name in flags.keys() & _REPLACES:
        edits.remove_keys(document, "classifier", _REPLACES[name])
    for name, value in flags.items():
        if name in ("model", "backbone"):
            value = value if is_model_name(value) or value in BACKBONES else Path(value)
        elif name == "labels":
            value = value if value.startswith("hf://") else Path(value)
        elif _FLAGS[name].metavar == "PATH|-":
            value = value if value == "-" else Path(value)
        elif name in ("mean", "std", "groups"):
            value = [part.strip() for part in value.split(",")]
        elif name == "gate" and isinstance(document.data, dict) and isinstance(document.data.get(name), dict):
            value = document.data[name] | {"enabled": True}  # the file's own thresholds stay
        elif name == "follow":  # the file's own masks and limits stay
            kept = document.data.get(name) if isinstance(document.data, dict) else None
            value = value if is_model_name(value) else Path(value)
            value = (kept if isinstance(kept, dict) else {}) | {"detector": value, "enabled": True}
        elif name in ("no_optimize", "no_verify"):
            value = False
        section = _FLAGS[name].section
        if name == "headless":
            edits.remove_sinks(document, lambda kind, _: kind == "window")
        elif name == "web":
            web_flags.move_view(document, value)
        elif name == "edit":
            web_flags.allow_editing(document)
        elif section == "sinks":
            edits.set_sink(document, name, {str(SINKS[name].keys.lone): value}, _spelt(name))
        else:
            key = _KEYS.get(name, name)
            edits.set_key(document, (section, key) if section else (key,), value, _spelt(name))
    return document
