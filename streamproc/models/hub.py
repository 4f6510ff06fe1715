"""Turns a model's path, built-in name or `hf://` address into a local file, downloading it if need be."""

import json
import logging
import os
import re
import threading
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models import cache
from streamproc.models.companions import CONFIG, PREPROCESSOR, config_places, weight_files

log = logging.getLogger(__name__)


class HubFile(NamedTuple):
    repo: str
    file: str
    revision: str | None = None
    kind: str = "model"


class _Refused(ModelError):
    """The hub answered, but not with the file."""


BUILT_IN = {"resnet18": 224, "resnet18-160": 160}  # the side of each one's input

# The commits are fixed so that a built-in name always means the same model.
RESNET_WEIGHTS = HubFile(
    "timm/resnet18.a1_in1k", "model.safetensors", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
)
_CLASSES = HubFile("microsoft/resnet-50", "config.json", "34c2154c194f829b11125337b98c8f5f9965ff19")
_EDITION = 1  # raise it whenever a built model's bytes change, so that cached ones are built again

_building = threading.Lock()


def is_model_name(model: object) -> bool:
    """Whether `model` is a built-in name or an `hf://` address, as opposed to a path.

    >>> is_model_name("resnet18"), is_model_name("hf://owner/repo/a.tflite"), is_model_name("./resnet18")
    (True, True, False)
    """
    return isinstance(model, str) and (model.lower() in BUILT_IN or model.startswith("hf://"))


def find_model(model: str | os.PathLike[str]) -> Path:
    """The model's file, downloaded or built if this is its first use."""
    if isinstance(model, str) and is_model_name(model):
        return _from_hub(model) if model.startswith("hf://") else _built_in(model.lower())
    if not isinstance(model, str | os.PathLike):
        raise ArgumentError(f"model must be a path or a name, or a function, not {type(model).__name__}")
    if re.search(r"^\w+://|\b(?:https?|ftp):[/\\]", str(model)):  # as a Path, it has lost a slash
        raise ArgumentError("a model is not fetched from a URL: give a path, or hf://owner/repo/file.tflite")
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (pathlib's raises for an unknown user)
    try:
        path.stat()
    except FileNotFoundError:
        raise ModelError(f"the model {path} does not exist{suggest(model, BUILT_IN)}") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read the model {path}: {getattr(error, 'strerror', error)}") from None
    if not path.is_file():
        raise ModelError(
            f"the model {path} is {'a folder' if path.is_dir() else 'a device'}, not a .tflite or .onnx file"
        )
    return path


def download_address(address: str) -> Path:
    """The one file that an `hf://` address names."""
    return download(_parse(address))


def _parse(address: str) -> HubFile:
    from huggingface_hub import parse_hf_uri

    with suppress(ValueError):
        parts = parse_hf_uri(address)
        if parts.path_in_repo and parts.is_repo:
            return HubFile(parts.id, parts.path_in_repo, parts.revision, parts.type)
    raise ArgumentError(f"a file on the hub is written hf://owner/repo/file.tflite, not {address!r}")


def _from_hub(address: str) -> Path:
    """Download a model and its related files. Settings come first, so that a cached model has them too."""
    wanted = _parse(address)
    file = PurePosixPath(wanted.file)
    if not (path := _cached(wanted)):
        for name in CONFIG, PREPROCESSOR:
            for place in config_places(file, name):
                with suppress(_Refused):  # it is optional; the model's download reports real failures
                    download(wanted._replace(file=str(place)), named=wanted)
                    break
        path = download(wanted)
    for name in weight_files(path):
        download(wanted._replace(file=str(file.parent / name)))
    return path


def _built_in(name: str) -> Path:
    file = f"{name}-v{_EDITION}.tflite"
    with _building:
        if path := cache.find(file):
            return path
        from streamproc.models.litert.resnet import build_resnet18

        log.info("preparing %s from 47 MB of weights on huggingface.co; later runs work offline", name)
        classes, weights = download(_CLASSES), download(RESNET_WEIGHTS)
        try:
            names = json.loads(classes.read_bytes())["id2label"]
            labels = [names[str(index)].partition(",")[0] for index in range(len(names))]
        except (ValueError, KeyError):
            raise ModelError(f"the download {classes} is damaged: delete it and try again") from None
        return cache.store(file, build_resnet18(weights, labels, BUILT_IN[name]))


def _fetch(wanted: HubFile, folder: Path | None = None, offline: bool = False) -> Path:
    from huggingface_hub import hf_hub_download

    repo, file, revision, kind = wanted
    return Path(
        hf_hub_download(
            repo, file, repo_type=kind, revision=revision, cache_dir=folder, local_files_only=offline
        )
    )


def _cached(wanted: HubFile) -> Path | None:
    try:
        return _fetch(wanted, offline=True)
    except (OSError, ValueError):
        return None


def download(wanted: HubFile, named: HubFile | None = None, flag: str = "--model") -> Path:
    """A file from the hub, or from its cache without asking the network.

    An error speaks of `named`, and suggests `flag` as the way to do without the hub.
    """
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

    if path := _cached(wanted):
        return path
    repo, file, revision, kind = wanted
    cause = "it cannot be reached, and the file is not cached"
    failure: type[ModelError] = _Refused
    try:
        with suppress(errors.HfHubHTTPError):  # with no network, the download would retry for half a minute
            get_hf_file_metadata(hf_hub_url(repo, file, repo_type=kind, revision=revision))
        cause = ""
        return _fetch(wanted, None if _writable(Path(constants.HF_HUB_CACHE)) else cache.scratch_folder())
    except errors.GatedRepoError:
        cause = "it is gated: accept its terms on its page there, then set HF_TOKEN or run `hf auth login`"
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        cause = "there is no such repository or revision, or it needs a login (set HF_TOKEN)"
    except errors.RemoteEntryNotFoundError:
        cause = "the repository has no such file"
    except errors.LocalEntryNotFoundError:
        cause = "the request was refused"
    except Exception as error:  # the client passes on the errors of its transports, which share no base
        cause, failure = cause or str(error).strip().partition("\n")[0] or type(error).__name__, ModelError
    raise failure(
        f"cannot download {repo}/{(named or wanted).file} from huggingface.co: {cause}; "
        f"or pass {flag} with a file of your own"
    )


def _writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)
