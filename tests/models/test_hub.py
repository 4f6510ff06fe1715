"""Built-in models and hf:// addresses. The default model's tests really download it."""

import hashlib
import os
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import skimage.data
from huggingface_hub import constants, hf_hub_download, scan_cache_dir

import streamproc as sp
from streamproc.models import cache, find_model
from tests.models.helpers import Classifier, python
from tests.support.onnx_models import linear_onnx

SHOW = """
try:
    print(sp.ImageClassifier(sys.argv[1], threads=1).labels[1])
except sp.ModelError as error:
    print(error)
"""


def environment(tmp_path, port, **more):
    """A machine with empty caches, whose hub is a port on loopback."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    ours = {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": tmp_path / "hub",
        "STREAMPROC_CACHE": tmp_path,
    }
    return kept | {name: str(value) for name, value in (ours | more).items()} | {"NO_PROXY": "127.0.0.1"}


@pytest.fixture
def closed_port():
    with socket.socket() as holder:  # bound, but not listening
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def served(colours, tmp_path):
    """A hub's contents: a .tflite, and a repository as transformers lays it out. Tests may change them."""
    external = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx = linear_onnx(tmp_path / "served" / "model.onnx", **external)
    files = {
        "repo/sub/model.tflite": colours.read_bytes(),
        "repo/model.tflite": colours.read_bytes(),
        "net/onnx/model.onnx": onnx.read_bytes(),
        "net/onnx/model.onnx_data": onnx.with_name("model.onnx_data").read_bytes(),
        "net/config.json": b'{"id2label": {"0": "r", "1": "g", "2": "b"}}',
        "net/preprocessor_config.json": b'{"image_mean": [0.2], "image_std": [0.4]}',
        "net/labels.txt": b"R\nG\nB",
    }
    branches = dict.fromkeys(["main", "v2", "refs%2Fpr%2F1"], OLD)
    return SimpleNamespace(commits={OLD: files}, branches=branches, faults={})


@pytest.fixture
def hub(served):
    """The port of that hub. It also has a gated repository. A file's `faults` are its next statuses."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, _, repo, _, revision, file = self.path.split("/", 5)
            commit, gated = served.branches.get(revision, revision), repo == "gated"
            fault = next(served.faults.get(file, iter(())), None)
            data = b"" if fault else served.commits[commit].get(f"{repo}/{file}", b"")
            self.send_response(fault or (200 if data else 401 if gated else 404))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha1(data).hexdigest())
            self.send_header("Content-Length", str(len(data)))
            if not (data or fault):
                self.send_header("X-Error-Code", "GatedRepo" if gated else "EntryNotFound")
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def use_hub(tmp_path, monkeypatch):
    """Gives this process an empty cache, and a function that chooses its hub's port."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def use(port):
        monkeypatch.setattr(constants, "ENDPOINT", address := f"http://127.0.0.1:{port}")
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    return use


@pytest.mark.parametrize(("name", "side"), [("resnet18", 224), ("resnet18-160", 160)])
def test_the_built_in_models_name_the_demo_photos(default_model, both_weights, name, side, caplog):
    classifier = Classifier(name)
    assert (classifier.name, classifier.input.size, len(classifier.labels)) == (name, (side, side), 1000)
    photos = skimage.data.chelsea(), skimage.data.coffee(), skimage.data.stereo_motorcycle()[0]
    for photo, label in zip(photos, ["Egyptian cat", "espresso", "moped"], strict=True):
        result = classifier.classify(sp.Frame.from_array(photo))
        assert result.categories[0].label == label
        assert result.categories[0].score > 0.6
        assert result.heads[0].scores.sum() == pytest.approx(1, abs=1e-4)
    assert "assuming" not in caplog.text


def test_a_built_model_is_self_contained_and_works_offline(
    default_model, both_weights, tmp_path, closed_port
):
    (copy := tmp_path / "models" / default_model.name).parent.mkdir()
    copy.write_bytes(default_model.read_bytes())
    frame = sp.Frame.from_array(np.asarray(skimage.data.chelsea()))
    assert Classifier(copy).classify(frame) == Classifier().classify(frame)
    assert python(SHOW, "resnet18", env=environment(tmp_path, closed_port)).stdout == "goldfish\n"


def test_offline_with_no_cache_says_to_pass_a_model(tmp_path, closed_port):
    done = python(SHOW, "resnet18", env=environment(tmp_path, closed_port))
    assert done.stdout.count("\n") == 1
    assert "cannot be reached" in done.stdout
    assert "pass --model" in done.stdout


def test_an_address_is_downloaded_once(tmp_path, hub, closed_port):
    for port in hub, closed_port:
        done = python(SHOW, "hf://owner/repo@v2/sub/model.tflite", env=environment(tmp_path, port))
        assert done.stdout == "green\n"


def test_a_repository_brings_its_weights_labels_and_preprocessing(tmp_path, hub, closed_port):
    code = """
found, given = sp.ImageClassifier(sys.argv[1]), sp.ImageClassifier(sys.argv[1], labels=sys.argv[2])
print(*found.labels, found.preprocess[2], *given.labels)
"""
    for port in hub, closed_port:
        addresses = "hf://owner/net/onnx/model.onnx", "hf://owner/net/config.json"
        assert (
            python(code, *addresses, env=environment(tmp_path, port)).stdout
            == "r g b normalize 51, 102 r g b\n"
        )


NET = "hf://owner/net/onnx/model.onnx"


def test_a_new_commit_changes_nothing_that_is_cached(served, hub, use_hub, closed_port):
    use_hub(hub)
    assert Classifier(NET).labels == tuple("rgb")
    old = served.commits[OLD]
    served.branches["main"], served.commits[NEW] = (
        NEW,
        old
        | {
            "net/onnx/second.onnx": old["net/onnx/model.onnx"],
            "net/config.json": b'{"id2label": {"0": "x", "1": "y", "2": "z"}}',
            "net/labels.txt": b"X\nY\nZ",
        },
    )
    hf_hub_download("owner/net", "labels.txt")  # as another program would
    for port in hub, closed_port:
        use_hub(port)
        for model, names in ("hf://owner/net/onnx/second.onnx", "xyz"), (NET, "rgb"):
            assert Classifier(model).labels == tuple(names)
            assert Classifier(model, labels="hf://owner/net/labels.txt").labels == tuple(names.upper())
    assert not scan_cache_dir().warnings


def test_settings_that_fail_to_arrive_are_fetched_again(served, hub, use_hub, closed_port):
    use_hub(hub)
    served.faults["config.json"] = iter([403, 503])
    with pytest.raises(sp.ModelError, match=r"owner/net/config\.json .* status 403"):
        Classifier(NET)
    for port in hub, closed_port:
        use_hub(port)
        assert Classifier(NET).labels == tuple("rgb")


def test_a_model_that_was_cached_without_its_settings_gets_them(hub, use_hub, closed_port, caplog):
    use_hub(hub)
    for file in "onnx/model.onnx", "onnx/model.onnx_data":
        hf_hub_download("owner/net", file)
    use_hub(closed_port)
    assert Classifier(NET).labels == tuple("012") and "cannot be reached for its settings" in caplog.text
    use_hub(hub)
    assert Classifier(NET).labels == tuple("rgb")


def test_every_form_of_address_and_what_goes_wrong(tmp_path, hub):
    code = """
from streamproc.models import find_model
for address in sys.argv[1:]:
    try:
        print(find_model(address).name)
    except sp.ModelError as error:
        print(error)
"""
    expected = {
        "hf://models/owner/repo@v2/sub/model.tflite": "model.tflite",
        "hf://owner/repo@refs/pr/1/model.tflite": "model.tflite",
        "hf://owner/repo/none.tflite": "cannot download owner/repo/none.tflite .* no such file.*",
        "hf://owner/gated/model.tflite": "cannot download owner/gated/model.tflite .* accept its terms.*",
    }
    lines = python(code, *expected, env=environment(tmp_path, hub)).stdout.splitlines()
    assert all(re.fullmatch(*pair) for pair in zip(expected.values(), lines, strict=True)), lines


def test_a_download_needs_no_writable_cache(tmp_path, hub, colours):
    env = environment(tmp_path, hub, HF_HUB_CACHE=colours / "not a folder")
    assert python(SHOW, "hf://owner/repo@v2/sub/model.tflite", env=env).stdout == "green\n"


def test_a_built_file_needs_no_writable_cache(colours, monkeypatch, caplog):
    monkeypatch.setenv("STREAMPROC_CACHE", str(colours / "not a folder"))
    assert cache.find("built") is None
    stored = cache.store("built", b"model")
    assert (cache.find("built"), stored.read_bytes()) == (stored, b"model")
    assert "set STREAMPROC_CACHE" in caplog.text


URL = "https://user:secret@127.0.0.1/a.tflite"


@pytest.mark.parametrize("model", ["hf://owner/file.tflite", URL, Path(URL), Path("folder", URL), b"TFL3"])
def test_bad_addresses(model):
    with pytest.raises(sp.ArgumentError, match=r"hf://owner/repo/file\.tflite|a path or a name") as caught:
        find_model(model)
    assert "secret" not in str(caught.value)


def test_finding_a_model_loads_nothing_heavy(colours):
    code = "from streamproc.models import find_model; find_model(sys.argv[1]); print(*sys.modules)"
    loaded = set(python(code, colours).stdout.split())
    assert "streamproc.models.hub" in loaded
    assert not loaded & {"ai_edge_litert", "huggingface_hub", "numba", "numpy"}
