"""What Home Assistant's MQTT discovery is told. A stream is a device, and each region has its entities."""

from importlib.metadata import version
from typing import Any


def device(prefix: str, stream: str, status_topic: str) -> dict[str, Any]:
    """The keys that all of a stream's entities share."""
    return {
        "availability": [{"topic": f"{prefix}/status"}, {"topic": status_topic}],
        "availability_mode": "all",
        "qos": 1,
        "device": {
            "identifiers": [f"{prefix}/{stream}"],
            "name": f"{prefix} {stream}",
            "model": "streamproc",
            "sw_version": version("streamproc"),
        },
        "origin": {"name": "streamproc", "sw_version": version("streamproc")},
    }


def state_sensor(topic: str, region: str | None) -> dict[str, Any]:
    return {
        "name": "State" if region is None else region,
        "icon": "mdi:cctv",
        "state_topic": topic,
        "value_template": "{{ value_json.display_name }}",  # null renders as None, which means unknown
        "json_attributes_topic": topic,
        "json_attributes_template": "{{ {'label': value_json.state, 'display_name': value_json.display_name, "
        "'score': value_json.score, 'since': value_json.since} | tojson }}",
    }


def count_sensor(topic: str, region: str | None) -> dict[str, Any]:
    return {
        "name": "Count" if region is None else f"{region} count",
        "icon": "mdi:counter",
        "state_topic": topic,
        "state_class": "measurement",
    }


def image(topic: str, region: str | None) -> dict[str, Any]:
    return {
        "name": "Picture" if region is None else f"{region} picture",
        "image_topic": topic,
        "image_encoding": "b64",  # a program that subscribes to everything may expect text
        "content_type": "image/jpeg",
    }
