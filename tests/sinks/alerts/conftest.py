import pytest

from streamproc.alerts import retry_queue as courier
from streamproc.sinks import choosing as base
from tests.support.receiver import Receiver


@pytest.fixture(autouse=True)
def _own_memory_and_short_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(courier, "PAUSES", (0.02, 0.1))
    monkeypatch.setattr(courier, "GRACE_SECONDS", 0.6)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
