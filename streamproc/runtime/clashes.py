"""No output may overwrite an input, or another output."""

import os
from collections.abc import Hashable, Iterable
from pathlib import Path

from streamproc.errors import ConfigError


def refuse_clashes(reads: Iterable[Path], claims: Iterable[Path | str]) -> None:
    inputs, outputs = set(map(_identity, reads)), set[Hashable]()
    for path in claims:
        if isinstance(path, str):
            if path in outputs:
                raise ConfigError(f"two outputs would both use {path}")
            outputs.add(path)
            continue
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113  # these never raise
            continue  # a device or a pipe holds nothing to damage
        identity = _identity(path)
        if identity in inputs:
            raise ConfigError(f"the output {path} is also an input, and would be overwritten")
        if identity in outputs:
            raise ConfigError(f"two outputs would both write to {path} (a shared recording needs {{stream}})")
        outputs.add(identity)


def _identity(path: Path) -> Hashable:
    """A value that is the same for every name of a file, links included."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
