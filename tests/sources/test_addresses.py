"""The form in which a camera's address leaves the process."""

import json
import os
import random
import re
import subprocess
import sys

import pytest

from streamproc.sources import redact
from streamproc.sources.addresses import without_secrets

CAMERA = "http://cam:81/KEY/live?u=admin&p=PW&pin=4821"


def untagged(text):
    return re.sub("~[0-9a-f]{10}", "~", text)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (CAMERA, "http://cam:81/~"),
        ("tcp://cam:9000", "tcp://cam:9000"),
        ("rtsp://admin:a@cam/", "rtsp://cam/"),
        (" RTSP://admin:a@cam/live\n", "rtsp://cam/~"),
        ("rtsp://admin:a/b#c?@[::1]:554/live", "rtsp://[::1]:554/~"),
        ("http://cam?password=a@b", "http://cam/~"),
        ("rtsp://admin:123/a@cam/live", "rtsp://~"),
        ("rtsp://admin:secret/live", "rtsp://~"),
    ],
)
def test_only_the_host_is_shown(url, shown):
    assert untagged(redact(url)) == shown


def test_no_part_of_any_secret_is_shown():
    chance = random.Random(5)
    for _ in range(2000):
        secret = "".join(chance.choices(["Z", "Z", "9", *"@/#?:%; .", "k="], k=chance.randrange(1, 9)))
        for url in (f"rtsp://Z:{secret}@cam/live", f"http://cam/live?p={secret}", f"http://cam/{secret}/a"):
            assert not set(untagged(redact(url))) & set("Z9"), url


def test_cameras_on_one_recorder_differ_and_a_new_password_changes_nothing():
    urls = [f"rtsp://nvr/{path}{number}" for path in ("ch", "live?token=") for number in range(100)]
    assert len(set(map(redact, urls))) == 200
    assert redact("rtsp://me:old@nvr/1") == redact("rtsp://me:new@nvr/1")


def test_the_tag_outlasts_a_restart_and_cannot_be_worked_out_without_the_key(tmp_path):
    def shown_with(state):
        code = f"from streamproc.sources import redact; print(redact({CAMERA!r}))"
        return subprocess.check_output([sys.executable, "-c", code], env=os.environ | state)

    ours, theirs = ({"STREAMPROC_STATE_DIR": str(tmp_path / name)} for name in "ab")
    assert shown_with(ours) == shown_with(ours) != shown_with(theirs)
    assert [file.stat().st_mode & 0o777 for file in (tmp_path / "a").iterdir()] == [0o600]


@pytest.mark.parametrize("url", [CAMERA, "rtsp://me:a b@cam/my own cam/KEY?p=P\"W'x", "http://cam/a?pwd=***"])
@pytest.mark.parametrize(
    "text", ["{}", "{} has ended", "cannot read {}: Input/output error", "door ({}), then {}."]
)
def test_urls_in_a_text_become_what_the_camera_is_shown_as(url, text):
    before, after = text.replace("{}", url), text.replace("{}", redact(url))
    assert without_secrets(before) == after == without_secrets(after)


def test_json_stays_json():
    url = 'http://cam/a b?p=P"Wx'
    scrubbed = without_secrets(json.dumps({"source": url, "reason": f"{CAMERA} has ended", "n": "a/b"}))
    assert json.loads(untagged(scrubbed)) == {
        "source": "http://cam/~",
        "reason": "http://cam:81/~ has ended",
        "n": "a/b",
    }
