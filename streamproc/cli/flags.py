"""The flags that several commands share, and the keys that they set."""

import functools
import inspect
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from streamproc.cli.terminal import show_logs

if TYPE_CHECKING:
    from streamproc.config.document import Document
    from streamproc.models import ImageClassifier

log = logging.getLogger(__name__)

Flags = dict[str, Any]


class _Flag(NamedTuple):
    section: str  # where its key is, or "" for the top level
    kind: type
    metavar: str
    help: str


_PANELS = {"source": "Source", "classifier": "Model", "": "Limits", "sinks": "Outputs", "logs": "Options"}
_FLAGS = {
    "substream": _Flag("source", str, "URL", "The camera's smaller stream, watched to save decoding."),
    "orientation": _Flag("source", str, "1-8", "The EXIF orientation. 6, 3 and 8 turn the picture 90, 180 "
                         "and 270 degrees clockwise."),
    "size": _Flag("source", str, "WxH", "The picture size to request from a camera."),
    "pixel_format": _Flag("source", str, "FORMAT", "The format to request from a camera, such as nv21."),
    "fps": _Flag("source", float, "F", "The frame rate of a camera, or of frames with no times."),
    "raw": _Flag("source", str, "WxH:FORMAT", "Read frames that have no header."),
    "realtime": _Flag("source", bool, "", "Play a file like a camera, dropping frames if need be."),
    "matrix": _Flag("source", str, "MATRIX", "YUV colour: bt601, bt709 or bt2020."),
    "full_range": _Flag("source", bool, "", "YUV levels run from 0 to 255."),
    "decode": _Flag("source", str, "MODE", "all (the default), keyframes, or auto: key frames while the "
                    "scene is still, and every frame while it changes."),
    "start": _Flag("source", float, "S", "Start S seconds into a file."),
    "end": _Flag("source", float, "S", "End S seconds into a file."),
    "recorded": _Flag("source", str, "TIME", "When a file's recording began, such as '2026-12-25 08:00'."),
    "recursive": _Flag("source", bool, "", "Read a folder's subfolders too."),
    "loop": _Flag("source", bool, "", "Start a file again at its end."),
    "fingerprint": _Flag("source", str, "SHA256", "Trust the camera whose certificate has this fingerprint."),
    "ca": _Flag("source", Path, "PEM", "Check the camera's certificate against this file."),
    "no_verify": _Flag("source", bool, "", "Accept any certificate, even an impostor's."),
    "model": _Flag("classifier", str, "MODEL", "A .tflite, .onnx or ZIP file, hf://owner/repo/file, "
                   "resnet18 (the default) or resnet18-160."),
    "teach": _Flag("classifier", Path, "FOLDER", "In place of a model, learn from this folder, which has "
                   "one subfolder of examples for each class."),
    "backbone": _Flag("classifier", str, "NAME|FILE", "With --teach: resnet18, dinov2-small, both, or your "
                      "own model."),
    "labels": _Flag("classifier", str, "PATH", "A text, JSON, YAML or CSV file of labels."),
    "preset": _Flag("classifier", str, "NAME", "teachable-machine, ultralytics or imagenet."),
    "mean": _Flag("classifier", str, "N[,N,N]", "Subtracted from pixels, which are 0 to 255."),
    "std": _Flag("classifier", str, "N[,N,N]", "Pixels are then divided by this."),
    "fit": _Flag("classifier", str, "FIT", "stretch, crop or pad."),
    "activation": _Flag("classifier", str, "NAME", "auto, softmax, sigmoid or none."),
    "channels": _Flag("classifier", str, "rgb|bgr", "The order of colours that the model takes."),
    "model_size": _Flag("classifier", str, "WxH", "The input's size, for a model that takes any."),
    "model_output": _Flag("classifier", str, "NAME|N", "The one output to use."),
    "signature": _Flag("classifier", str, "NAME", "Which of a .tflite's signatures runs."),
    "groups": _Flag("classifier", str, "NAME,NAME", "Count ImageNet's classes as one, such as cat,dog,bird."),
    "max_results": _Flag("classifier", int, "N", "How many categories each result has (3 by default)."),
    "device": _Flag("classifier", str, "DEVICE", "cpu (the default), gpu, npu or auto."),
    "optimize": _Flag("classifier", bool, "", "Find the fastest equivalent form of the model."),
    "no_optimize": _Flag("classifier", bool, "", "Run the model exactly as it is, with no int8 weights."),
    "verbose": _Flag("logs", bool, "", "Show the libraries' logs too."),
    "frames": _Flag("", int, "N", "Stop after N frames."),
    "seconds": _Flag("", float, "S", "Stop S seconds after warm-up."),
    "max_fps": _Flag("", float, "F", "Classify at most F frames a second."),
    "gate": _Flag("", bool, "", "Skip the model while nothing changes, as is usual for a camera."),
    "no_gate": _Flag("", bool, "", "Run the model on every frame, as is usual for a file."),
    "follow": _Flag("", str, "WHAT", "Follow subjects: labels for the built-in detector, such as person,car; "
                    "motion; or a detector's .tflite or .onnx file."),
    "headless": _Flag("sinks", bool, "", "Open no window."),
    "jsonl": _Flag("sinks", str, "PATH|-", "Write a JSON line for each result."),
    "events": _Flag("sinks", str, "PATH|-", "Write a JSON line for each change of state, visit and outage."),
    "timeline": _Flag("sinks", str, "PATH|-", "Write a CSV row for each visit, or span of a known state."),
    "history": _Flag("sinks", Path, "FOLDER", "Keep each event and its picture, for `streamproc history`."),
    "notify": _Flag("sinks", str, "URL", "Send each alert to this Apprise URL, such as ntfys://HOST/TOPIC."),
    "webhook": _Flag("sinks", str, "URL", "POST each alert's JSON to this URL."),
    "record": _Flag("sinks", Path, "PATH", "Record the video with its overlay."),
    "web": _Flag("sinks", str, "[HOST:]PORT", "Serve the browser view. Off loopback, set STREAMPROC_TOKEN."),
    "edit": _Flag("sinks", bool, "", "Let the browser view change regions, and save them in the YAML file."),
    "save_input": _Flag("sinks", Path, "PATH", "Save the exact picture that the model is first given."),
}  # fmt: skip
_KEYS = {"pixel_format": "format", "model_size": "size", "model_output": "output", "no_optimize": "optimize",
         "no_verify": "verify"}  # fmt: skip
_REPLACES = {
    "model": ("teach", "backbone"),
    "teach": ("model", "labels", "preset", "mean", "std", "activation"),
}


def with_flags(
    *sections: str, but: str = "", also: str = ""
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of these sections, or of all, without those in `but` and with those in `also`.

    The command's first argument receives the flags that were used.
    """
    chosen = [name for name, flag in _FLAGS.items() if flag.section in (sections or _PANELS)]
    for flag in but.split():
        chosen.remove(flag.removeprefix("--").replace("-", "_"))
    chosen += [name for name in _FLAGS if _spelt(name) in also.split()]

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
        *(["-v"] if name == "verbose" else []),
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
    """Read a YAML file, or take a lone source, and apply the flags to it."""
    from streamproc.config.overrides import document_at

    document = document_at(source)
    _apply(flags, document)
    return document


def _apply(flags: Flags, document: "Document") -> None:
    from streamproc.config import overrides
    from streamproc.config.schema import SINK_KEYS

    document.apply_flags = functools.partial(_apply, flags)
    if isinstance(document.data, dict):
        document.data.setdefault("sinks", ["window"])
    for key in (key for name in flags for key in _REPLACES.get(name, ())):
        overrides.remove_key(document, ("classifier", key))
    for name, typed in flags.items():
        section, value, flag = _FLAGS[name].section, _value(name, typed), _spelt(name)
        if name == "headless":
            overrides.remove_sinks(document, "window")
        elif name == "web":
            _move_view(document, value)
        elif name == "edit":
            if not overrides.sinks_of_kind(document, "web"):
                overrides.set_sink(document, "web", {}, flag)
            for view in overrides.sinks_of_kind(document, "web"):
                overrides.set_key(document, (*view, "edit"), True, flag)
        elif name in ("notify", "webhook") and (rules := overrides.sinks_of_kind(document, name)):
            for rule in rules:
                overrides.set_key(document, (*rule, "url"), value, flag)
        elif section == "sinks":
            overrides.set_sink(document, name, {str(SINK_KEYS[name].lone): value}, flag)
        elif name in ("gate", "no_gate"):  # the file's own thresholds stay
            overrides.set_key(document, ("gate", "enabled"), name == "gate", flag)
        elif name == "follow":
            _follow(document, typed)
        else:
            overrides.set_key(document, (section, _KEYS.get(name, name)) if section else (name,), value, flag)


def _value(name: str, typed: Any) -> Any:
    """A path becomes a Path, which is relative to the current folder and not to the YAML file."""
    from streamproc.config.classifier_schema import BACKBONES
    from streamproc.models import is_model_name

    if name in ("model", "backbone"):
        return typed if is_model_name(typed) or typed in BACKBONES else Path(typed)
    if name == "labels":
        return typed if typed.startswith("hf://") else Path(typed)
    if _FLAGS[name].metavar == "PATH|-":
        return typed if typed == "-" else Path(typed)
    if name in ("mean", "std", "groups"):
        return [part.strip() for part in typed.split(",")]
    return False if name.startswith("no_") else typed


def _follow(document: "Document", typed: str) -> None:
    """The file's masks and limits stay. So does its detector, if the flag names labels, and the reverse."""
    from streamproc.analysis.following.rules import MOTION, FollowRules
    from streamproc.config.edits import value_at
    from streamproc.config.overrides import remove_key, set_key
    from streamproc.models import is_model_name

    ((key, value),) = FollowRules.long_form(typed).items()
    set_key(document, ("follow", "enabled"), True, "--follow")
    if key == "detector" and not is_model_name(typed):
        value = Path(typed)
    if str(value).lower() == MOTION:
        remove_key(document, ("follow", "allow"))
    elif key == "allow" and str(value_at(document.data, ("follow", "detector"))).lower() == MOTION:
        remove_key(document, ("follow", "detector"))
    set_key(document, ("follow", key), value, "--follow")


def _move_view(document: "Document", address: str) -> None:
    """Serve one view, at this address. It keeps the other keys of the file's view, above all its token."""
    from streamproc.config.edits import value_at
    from streamproc.config.overrides import set_sink, sinks_of_kind
    from streamproc.config.web_schema import TOKEN_VARIABLE, Web

    variable = bool(os.environ.get(TOKEN_VARIABLE))
    if variable and any(value_at(document.data, (*at, "token")) for at in sinks_of_kind(document, "web")):
        log.warning("With --web, the view's token is %s, and not the one in the file", TOKEN_VARIABLE)
    set_sink(document, "web", Web.long_form(address), "--web", ["host", *(["token"] if variable else [])])
