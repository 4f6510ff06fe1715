"""A history that bfa96a0 wrote opens whole.

It watched two synthetic cameras, with `days: 365`. `perch` was a looped red picture. `yard` was an MJPEG
stream with made-up secrets in its URL, which had a visitor and an outage. `printed.jsonl` is what that
release's `history --json` printed, with relative paths.
"""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import streamproc as sp
from streamproc.sinks.text import KINDS
from tests.support.models import colour_model
from tests.support.scenes import RED, read_jsonl

RELEASED = Path(__file__).with_name("released") / "bfa96a0/with_history"
ROBIN, GREENFINCH, TIT = "/m/01", "/m/02", "/m/03"


@pytest.fixture(autouse=True)
def _copy(tmp_path):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)


def events_if_whole(command):
    """Every event in the copy, having checked that the released ones come first and lack nothing."""
    found = read_jsonl(command("history", "history", "--json")[0])
    printed = read_jsonl((RELEASED / "printed.jsonl").read_text("utf-8"))
    assert {event["kind"] for event in printed} == set(KINDS) and any(event["clip"] for event in printed)
    for old, new in zip(printed, found[: len(printed)], strict=True):
        for key, value in old.items():
            if value and key in ("picture", "clip"):
                assert Path(new[key]) == Path(value).resolve()
                assert Path(new[key]).read_bytes() == (RELEASED / value).read_bytes()
            elif "query-secret" in str(value):
                assert new[key].startswith("http://127.0.0.1:18554")
            else:
                assert new[key] == value
    return found


def totals(command):
    """The counts and seconds of all days together, since a day depends on the time zone."""
    times, seconds = Counter(), Counter()
    for line in read_jsonl(command("history", "history", "--counts", "--json")[0]):
        times[key := (line["stream"], line["region"], line["state"])] += line["count"]
        seconds[key] += line["seconds"]
    return {key: (times[key], round(seconds[key], 1)) for key in times}


def test_the_command_reads_it_and_changes_nothing(command, tmp_path):
    assert len(events_if_whole(command)) == 9
    assert totals(command) == {
        ("perch", None, ROBIN): (1, 13.9),
        ("yard", "feeder", GREENFINCH): (1, 2.5),
        ("yard", "feeder", TIT): (1, 8.7),
        ("yard", "lawn", TIT): (1, 1.5),
    }
    assert "yard/lawn: Mésange bleue left after 1.5 s" in command("history", "history")[0]
    assert (tmp_path / "history/history.db").read_bytes() == (RELEASED / "history/history.db").read_bytes()


def test_a_pipeline_goes_on_writing_to_it(command):
    Image.new("RGB", (64, 48), RED).save("perch.png")
    config = {
        "classifier": colour_model("birds.tflite", [ROBIN, GREENFINCH, TIT]),
        "state": {"hold": 0, "smoothing": 0},
        "streams": {"perch": {"source": {"uri": "perch.png", "loop": True, "realtime": True}}},
        "sinks": [{"history": {"folder": "history", "days": 100_000}}],
    }
    with sp.Pipeline(config) as pipeline:
        next(result for result in pipeline if result.state)
    (added,) = events_if_whole(command)[9:]
    assert added["state"] == ROBIN and Image.open(added["picture"]).size == (64, 48)
    assert totals(command)["perch", None, ROBIN][0] == 1  # `states/` says that the robin was there already
