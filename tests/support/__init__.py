"""What the tests share. pytest is imported late, since scripts that use this should start quickly."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"


def need(present, reason):
    """Skip where a real part is missing. CI installs them all, so there it is a failure."""
    if not present:
        import pytest

        (pytest.fail if os.environ.get("STREAMPROC_REQUIRE_RIGS") else pytest.skip)(reason)
    return present


def shared(name):
    """A file of the outside reference data, which is not in the repository."""
    path = SHARED / "data" / name
    if not path.exists():
        import pytest

        pytest.skip(f"needs the reference file ../shared/data/{name}")
    return path
