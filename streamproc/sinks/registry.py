"""Every built-in sink, by its key under `sinks`.

All of these modules load with the schema, so each imports its heavy libraries only when its sink is used.
"""

from streamproc import web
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
from streamproc.sinks.base import Output

SINKS: dict[str, type[Output]] = {
    "window": window.WindowSink,
    "jsonl": jsonl.JsonlSink,
    "events": jsonl.EventSink,
    "record": record.RecordSink,
    "web": web.WebSink,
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
