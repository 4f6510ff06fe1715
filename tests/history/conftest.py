from tests.sinks.alerts.conftest import _own_memory_and_short_waits, receiver  # noqa: F401
