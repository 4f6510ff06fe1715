import pytest

from streamproc.alerts import outbox


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(outbox, "PAUSES", (0.02, 0.1))
    monkeypatch.setattr(outbox, "GRACE_SECONDS", 0.6)
