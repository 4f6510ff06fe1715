"""Every built-in sink, by its key under `sinks`. The browser view is not among them: it stands above.

All of these modules load with the schema, so each imports its heavy libraries only when its sink is used.
"""

from collections.abc import Callable

from streamproc.analysis.spec import SinkSpec
from streamproc.sinks import (
    clips,
    command,
    history,
    jsonl,
    mqtt,
    notify,
    record,
    snapshots,
    timeline,
    webhook,
    window,
)
from streamproc.sinks.base import Output, RunContext

CreateSink = Callable[[SinkSpec, RunContext], Output | None]  # None leaves the sink out

SINKS: dict[str, type[Output]] = {
    "window": window.WindowSink,
    "jsonl": jsonl.JsonlSink,
    "events": jsonl.EventSink,
    "record": record.RecordSink,
    "mqtt": mqtt.MqttSink,
    "snapshots": snapshots.SnapshotSink,
    "save_input": snapshots.ModelInputSink,
    "timeline": timeline.TimelineSink,
    "history": history.HistorySink,
    "clips": clips.ClipSink,
    "webhook": webhook.WebhookSink,
    "notify": notify.NotifySink,
    "command": command.CommandSink,
}


def create_sink(sink: SinkSpec, run: RunContext) -> Output | None:
    if sink.kind == "window" and not window.can_open():
        return None
    return SINKS[sink.kind](sink.keys, run)
