"""Whatever teaching stores of a picture, only its owner can read."""

import os
import stat

import pytest

import streamproc as sp
from streamproc.teaching import write_demo_examples
from streamproc.teaching.cache import Cache
from streamproc.teaching.editing import FolderEditor
from tests.teaching.helpers import write_tints


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def modes(folder):
    return {(path.is_dir(), mode(path)) for path in (folder, *folder.rglob("*"))}


def test_examples_and_the_folders_made_for_them(tmp_path):
    tmp_path.chmod(0o755)
    editor = FolderEditor(tmp_path / "new" / "door")
    editor.add_class("empty")
    editor.undo([editor.add("open", b"undone", "1")])
    editor.add("shut", b"kept", "1")
    write_demo_examples(tmp_path / "new" / "demo")
    assert modes(tmp_path / "new") == {(True, 0o700), (False, 0o600)} and mode(tmp_path) == 0o755


def test_the_cache_even_if_it_was_made_readable_before(tmp_path):
    (cache := Cache(file := tmp_path / "teaching" / "cache")).put(b"key", b"thumbnail")
    assert modes(file.parent) == {(True, 0o700), (False, 0o600)} and len(list(file.parent.iterdir())) == 3
    file.chmod(0o644)
    assert Cache(file).get(b"key") == cache.get(b"key") == b"thumbnail" and mode(file) == 0o600


def test_a_report_is_private_and_a_model_keeps_its_permissions(folder, out, small, rng, tmp_path):
    sp.train(write_tints(folder, rng, red=3, blue=3), out, small, html=(page := tmp_path / "report.html"))
    assert (mode(out), mode(page)) == (0o644, 0o600)
    out.chmod(0o640)
    sp.train(folder, out, small)
    assert mode(out) == 0o640
