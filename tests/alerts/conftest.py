from tests.sinks.alerts.conftest import _short_waits  # noqa: F401
