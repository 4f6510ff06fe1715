"""From what a user calls a model to a file on this machine."""

import json
import logging
import os
import re
import threading
from contextlib import suppress
from pathlib import Path

from streamproc.errors import ArgumentError, ModelError, suggest
from streamproc.models import cache

log = logging.getLogger(__name__)

BUILT_IN = {"resnet18": 224, "resnet18-160": 160}  # the side of each one's input

# Repository, file and commit. The commits are fixed so that a built-in name always means the same model.
_WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors", "491b427b45c94c7fb0e78b5474cc919aff584bbf"
_CLASSES = "microsoft/resnet-50", "config.json", "34c2154c194f829b11125337b98c8f5f9965ff19"
_EDITION = 1  # raise it whenever a built model's bytes change, so that cached ones are built again

_ADDRESS = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")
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
        raise ArgumentError(f"model must be a path or a name, not {type(model).__name__}")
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
            f"the model {path} is {'a folder' if path.is_dir() else 'a device'}, not a .tflite file"
        )
    return path


def _from_hub(address: str) -> Path:
    if not (parts := _ADDRESS.fullmatch(address)):
        raise ArgumentError(f"a model on the hub is written hf://owner/repo/file.tflite, not {address!r}")
    return _download(parts["repo"], parts["file"], parts["revision"])


def _built_in(name: str) -> Path:
    file = f"{name}-v{_EDITION}.tflite"
    with _building:
        if path := cache.find(file):
            return path
        from streamproc.models.litert.resnet import build_resnet18

        log.info("preparing %s from 47 MB of weights on huggingface.co; later runs work offline", name)
        classes, weights = _download(*_CLASSES), _download(*_WEIGHTS)
        try:
            names = json.loads(classes.read_bytes())["id2label"]
            labels = [names[str(index)].partition(",")[0] for index in range(len(names))]
        except (ValueError, KeyError):
            raise ModelError(f"the download {classes} is damaged: delete it and try again") from None
        return cache.store(file, build_resnet18(weights, labels, BUILT_IN[name]))


def _download(repo: str, file: str, revision: str | None) -> Path:
    """A file from the hub. One that is already in the hub's cache is used without asking the network."""
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    def fetch(folder: Path | None = None, offline: bool = False) -> Path:
        return Path(
            hf_hub_download(repo, file, revision=revision, cache_dir=folder, local_files_only=offline)
        )

    with suppress(OSError, ValueError):
        return fetch(offline=True)
    cause = "it cannot be reached, and the file is not cached"
    try:
        with suppress(errors.HfHubHTTPError):  # with no network, the download would retry for half a minute
            get_hf_file_metadata(hf_hub_url(repo, file, revision=revision))
        cause = ""
        return fetch(None if _writable(Path(constants.HF_HUB_CACHE)) else cache.scratch_folder())
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        cause = "there is no such repository or revision, or it needs a login (set HF_TOKEN)"
    except errors.RemoteEntryNotFoundError:
        cause = "the repository has no such file"
    except errors.HFValidationError:
        cause = "that is not a repository's name"
    except errors.LocalEntryNotFoundError:
        cause = "the request was refused"
    except Exception as error:  # the client passes on the errors of its transports, which share no base
        cause = cause or str(error).strip().partition("\n")[0] or type(error).__name__
    raise ModelError(
        f"cannot download {repo}/{file} from huggingface.co: {cause}; pass --model with a .tflite file"
    )


def _writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)
