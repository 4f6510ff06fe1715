"""The folders of clips and snapshots: their quota, their owner, and what happens when they break."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import streamproc as sp
from streamproc.errors import SinkError
from streamproc.sinks import snapshots
from tests.sinks.helpers import EPOCH, context, noise, on_small_disk, program, result, running, sink_of, tell
from tests.support.scenes import BLUE, RED, camera, read_clip, until, write_clip

DAY = 86_400


def stills(folder):
    return sorted(folder.glob("changes/*.jpg"))


def labels(folder):
    return {path.name.split(".")[-2] for path in stills(folder)}


def held(folder):
    return sum(path.stat().st_size for path in stills(folder))


def save(folder, numbers, ahead=0, **keys):
    """One run, which saves a still of about 3 kB for each number."""
    with running(sink := sink_of("snapshots", folder, **keys)):
        for number in numbers:
            tell(sink, result(str(number), frame=number, timestamp=EPOCH + number + ahead), noise(0))


@pytest.fixture
def _small_default(monkeypatch):
    monkeypatch.setattr(snapshots, "DEFAULT_QUOTA_MB", 0.02)


@pytest.mark.usefixtures("_small_default")
def test_a_folder_remembers_its_limit_and_only_a_key_lowers_it(tmp_path):
    save(tmp_path, range(20), quota_mb=0.1)
    save(tmp_path, range(20, 25))
    assert len(stills(tmp_path)) == 25
    save(tmp_path, range(25, 60))
    assert 95_000 < held(tmp_path) <= 100_000
    save(tmp_path, [60], quota_mb=0.01)
    assert 6000 < held(tmp_path) <= 10_000
    save(tmp_path, range(61, 80))
    assert 16_000 < held(tmp_path) <= 20_000


@pytest.mark.usefixtures("_small_default")
@pytest.mark.parametrize("damage", [None, b"\0\xff" * 50])
def test_a_large_folder_with_no_remembered_limit_keeps_what_it_had(tmp_path, damage):
    save(tmp_path, range(20), quota_mb=1)
    earlier, size = stills(tmp_path), held(tmp_path)
    if damage:
        (tmp_path / ".streamproc/snapshots.list").write_bytes(damage)
    else:
        shutil.rmtree(tmp_path / ".streamproc")
    for start in 20, 40:
        save(tmp_path, range(start, start + 20))
        assert stills(tmp_path)[:20] == earlier and 16_000 < held(tmp_path) - size <= 20_000
    save(tmp_path, [60], quota_mb=0.01)
    assert held(tmp_path) <= 10_000 and "60" in labels(tmp_path)


def test_a_list_of_a_newer_version_is_left_alone(tmp_path):
    save(tmp_path, range(5))
    (path := tmp_path / ".streamproc/snapshots.list").write_text(text := json.dumps({"version": 2}))
    with pytest.raises(SinkError, match="a newer streamproc"):
        save(tmp_path, [5], quota_mb=0.004)
    assert path.read_text() == text and len(stills(tmp_path)) == 5


@pytest.mark.parametrize("jump", [40 * DAY, -20_000 * DAY])
def test_the_oldest_go_first_whatever_the_clock_says(tmp_path, jump):
    for start, ahead in (0, 0), (4, jump), (8, 0), (12, jump), (16, 0):
        save(tmp_path, range(start, start + 4), ahead, quota_mb=0.02)
        kept = sorted(map(int, labels(tmp_path)))
        assert len(kept) >= 4 and kept == list(range(start + 4))[-len(kept) :]


def test_a_file_has_its_name_only_once_it_is_whole(tmp_path, monkeypatch):
    """Another program may watch the folder, and a kill may come at any moment."""
    sizes, rename = [], Path.replace

    def watched(part, path):
        if path.suffix == ".jpg":
            sizes.append([each.stat().st_size for each in stills(tmp_path)])
        return rename(part, path)

    monkeypatch.setattr(Path, "replace", watched)
    save(tmp_path, [0])
    save(tmp_path, [0])  # its name is taken
    first, _ = stills(tmp_path)
    assert sizes == [[], [first.stat().st_size]]


def test_the_writers_of_one_run_share_the_quota_and_the_list_stays_short(tmp_path):
    run = context()
    sinks = [sink_of("snapshots", tmp_path, run, quota_mb=0.02) for _ in range(2)]
    with running(sinks[0]), running(sinks[1]):
        for number in range(150):
            tell(sinks[number % 2], result(str(number), frame=number), noise(0))
            assert held(tmp_path) <= 20_000
        save(tmp_path, [150], shared=run, quota_mb=0.02)
        tell(sinks[0], result("151", frame=151), noise(0))
    assert 16_000 < held(tmp_path) <= 20_000 and {"149", "150", "151"} <= labels(tmp_path)
    assert (tmp_path / ".streamproc/snapshots.list").read_text().count("\n") < 20


@pytest.mark.parametrize("kind", ["clips", "snapshots"])
def test_a_second_pipeline_is_refused_but_an_update_and_a_twin_are_not(model, tmp_path, kind):
    def config(*quotas):
        sinks = [{kind: {"folder": tmp_path / "out", "quota_mb": quota}} for quota in quotas]
        return {"source": camera(tmp_path, RED, fps=10), "classifier": model, "sinks": sinks}

    with sp.Pipeline(config(1)) as first:
        until((tmp_path / f"out/.streamproc/{kind}.list").exists)
        first.update(config(2, 3))
        with pytest.raises(SinkError, match=f"another pipeline that is running keeps its {kind} in"):
            sp.Pipeline(config(1) | {"frames": 1}).run()
        assert not first.stats().sink_errors
    assert not sp.Pipeline(config(1) | {"frames": 1}).run().sink_errors


def test_a_restart_takes_over_at_once_after_a_kill(model, tmp_path):
    code = """
(sink := sink_of("snapshots", sys.argv[1])).open()
sink.start()
print(flush=True)
time.sleep(60)
"""
    config = {"source": camera(tmp_path, RED), "classifier": model, "frames": 1}
    config["sinks"] = [{"snapshots": tmp_path / "out"}]
    with program(code, tmp_path / "out", stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            with pytest.raises(SinkError, match="another pipeline"):
                sp.Pipeline(config).run()
        finally:
            other.kill()
    assert not sp.Pipeline(config).run().sink_errors


def test_all_that_is_stored_is_private(model, tmp_path):
    out, video = tmp_path / "out", write_clip(tmp_path / "a.mp4", [RED] * 30, (64, 48))
    out.mkdir(mode=0o700)
    sinks = [{"clips": out / "a/clips"}, {"snapshots": out / "b/stills"}, {"save_input": out / "in.png"}]
    sp.Pipeline({"source": video, "classifier": model, "sinks": sinks}).run()
    assert {".mp4", ".jpg", ".png"} <= {path.suffix for path in out.rglob("*")}
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in out.rglob("*")} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_a_broken_disk_shows_and_what_happened_meanwhile_is_saved_when_it_is_back(model, tmp_path):
    code = f"""
import shutil
import streamproc as sp
from streamproc.history import quota
from streamproc.sinks import clips
from streamproc.runtime import outlet
from tests.support.scenes import *
quota._WATCH_SECONDS, clips._RETRY_SECONDS, outlet.RETRY_SECONDS, outlet.TICK_SECONDS = 0, 0, 0.02, 0.02
colours, listener, aside = [BLUE], Listener(), disk.with_name("aside")
aside.mkdir()

def frames():
    while True:
        time.sleep(0.02)
        yield solid(colours[-1], timestamp=time.monotonic())

def counts():
    return [len(list(disk.glob(pattern))) for pattern in ("c/*.mp4", "s/changes/*.jpg")]

def shows(words):
    until(lambda: [words in error for error in pipeline.stats().sink_errors.values()] == [True, True], 20)

def change():
    heard = len(listener.events)
    colours.append(RED if colours[-1] == BLUE else BLUE)
    until(lambda: len(listener.events) > heard)
    listener.next(count=10)

sinks = [{{"clips": {{"folder": disk / "c", "before": 0, "after": 0.05}}}}, {{"snapshots": disk / "s"}}]
config = {{"classifier": {str(model)!r}, "queue": "latest", "sinks": sinks}}
config["state"] = {{"hold": 0, "smoothing": 0}}
with sp.Pipeline(config, source=frames(), sinks=[listener]) as pipeline:
    until(lambda: counts() == [1, 1], 20)
    subprocess.run(["mount", "--bind", disk, aside], check=True)
    for number, (words, damage, mend) in enumerate([
        ("the disk is full", "cat /dev/zero > $0/filler", "rm $0/filler"),
        ("no longer mounted", "umount -l $0", "test -z $(ls -A $0) && mount --bind $1 $0"),
        ("ead-only", "mount --bind $0 $0 && mount -o remount,bind,ro $0", "umount $0"),
    ], 2):
        subprocess.run(["sh", "-c", damage, disk, aside], stderr=subprocess.DEVNULL)
        shows(words)
        change()
        shows(words)
        subprocess.run(["sh", "-c", mend, disk, aside], check=True)
        until(lambda: counts() == [number] * 2 and not pipeline.stats().sink_errors, 20)
    for name in "cs":
        shutil.rmtree(disk / name)
    shows("the folder is gone")
    change()
    until(lambda: counts() == [1, 1] and not pipeline.stats().sink_errors, 20)
assert not pipeline.stats().sink_losses
"""
    (clip,) = on_small_disk(code, tmp_path).glob("c/*.mp4")
    assert read_clip(clip)[-1].mean((0, 1)) == pytest.approx(BLUE, abs=8)
