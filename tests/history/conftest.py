from tests.sinks.alerts.conftest import _short_waits, receiver  # noqa: F401
