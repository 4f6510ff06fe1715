"""Edits of any key in a YAML file's text. PyYAML's own loader is the reference."""

import json
import random
import re

import pytest
import yaml

from streamproc.config.edits import Edit
from streamproc.errors import ConfigError
from streamproc.pipeline.rewriting import rewritten
from tests.support import ROOT

GARAGE = """\
# The garage
source: "rtsp://me:${SECRET}@127.0.0.1/a"   # the old camera

sinks:
  # On the desk
  - window
  # For the phone
  - web: 8080     # aligned
  - mqtt: {host: hub, password: TRUE}
  # - history: history

# Limits
max_fps: +5
"""
FILES = {
    "commented": GARAGE,
    "Windows": "\ufeff" + GARAGE.replace("\n", "\r\n"),
    "old Mac": GARAGE.replace("\n", "\r"),
    "empty": "# nothing yet",
    "four spaces": "---\nstreams:\n    a:   # one\n        sinks:\n        -   notify:\n"
    "                url: x  # two\n                when:\n                    - state: open\n"
    "                      for: 5  # three\n    b: demo\n...\n",
    "json": '{"source": "demo", # one\n "sinks": ["window" # two\n  , {"web": {"port": 1, # three\n'
    '  "edit": true}},],\n "regions": {"door": [1, 2, 3, 4]}}\n',
    "anchors": "streams:\n  a: &cam  # one\n    source: &uri demo\n    sinks: &out\n      - window  # two\n"
    "  b:\n    <<: *cam  # three\n    max_fps: 2\n  c: *cam\n  d: {source: *uri, sinks: *out}\n",
    "folded": "source:\n  uri: >-\n    demo\n\n  # one\n  fps:\n    5\nsinks: []  # two\n"
    "regions:\nframes: |\n  7",
    "compact": "sinks: [web: 8080, window]\nregions: {b: , c: [x: [1]]}\n"
    "k:\n- - 1\n  - 2 # one\n-\n- &a\n  # two\n  b: 1\n",
    "fleet": (ROOT / "configs/fleet.yaml").read_text(),
}
NAMES = ["x", "no", "a: b", "#1", "猫", "*", "regions", "sinks", "streams"]
VALUES = [
    None,
    "-",
    "-1",
    "",
    "null",
    "a\nb",
    "a, b",
    [],
    {},
    ["1", ["2"]],
    {"x": {"no": "~"}},
    {"a": "1", "b": []},
]


class TextLoader(yaml.SafeLoader):
    """Scalars stay text, as in a pipeline file."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def read(text):
    return json.loads(json.dumps(yaml.load(text, TextLoader) or {}))  # aliases become copies


def without_empty_regions(data):
    """A stream gets `regions: {}` to keep out those of the stream that it merges."""
    return json.loads(
        json.dumps(data), object_hook=lambda d: {k: d[k] for k in d if (k, d[k]) != ("regions", {})}
    )


def containers(value, key=()):
    if isinstance(value, dict | list):
        yield key, value
        for part in value if isinstance(value, dict) else range(len(value)):
            yield from containers(value[part], (*key, part))


def random_edit(draw, data):
    """It also makes the edit in `data`."""
    key, parent = draw.choice(list(containers(data)))
    parts = list(parent if isinstance(parent, dict) else range(len(parent)))
    action = draw.choice(["set", "add", "remove", "rename"]) if parts else "add"
    value, name = draw.choice(VALUES), draw.choice([name for name in NAMES if name not in parts] or ["y"])
    part, copy = draw.choice(parts or [0]), json.loads(json.dumps(value))
    if action == "add" and isinstance(parent, list):
        parent.insert(part := draw.randint(0, len(parent)), copy)
    elif action == "add":
        action, part, parent[name] = "set", name, copy
    elif action == "set":
        parent[part] = copy
    elif action == "rename" and isinstance(parent, dict):
        value, parent[name] = name, parent.pop(part)
    else:
        action = "remove"
        del parent[part]
    return Edit(action, (*key, part), value)


@pytest.mark.parametrize("name", FILES)
def test_random_edits_read_as_wanted_and_lose_no_comment(name, rounds=6):
    draw, made = random.Random(name), 0
    comments = re.findall(r"# [ -~]*", FILES[name])
    for _ in range(rounds):
        text = FILES[name]
        for _ in range(4):
            edit = random_edit(draw, wanted := read(text))
            try:
                text, before = rewritten(text, [edit]), text
            except ConfigError as error:
                assert re.search("would be lost" + "|an anchor" * ("&" in text), str(error)), (text, edit)
                continue
            made += 1
            assert without_empty_regions(read(text)) == without_empty_regions(wanted), (before, edit, text)
            assert all(each in text for each in comments), (before, edit, text)
            assert "\r\n" not in before or text.count("\n") == text.count("\r\n")
    assert made > rounds * 2


@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (
            Edit("add", ("sinks",), {"notify": {"url": "json://hub", "when": {"for": 5}}}),
            "TRUE}\n",
            'TRUE}\n  - notify: {url: "json://hub", when: {for: 5}}\n',
        ),
        (Edit("add", ("sinks", 0), "timeline"), "sinks:\n", "sinks:\n  - timeline\n"),
        (Edit("remove", ("sinks", 0)), "  - window\n", ""),
        (Edit("remove", ("sinks", 1)), "- web: 8080     # aligned", "# aligned"),
        (Edit("remove", ("sinks", 2, "mqtt", "host")), "host: hub, ", ""),
        (Edit("set", ("sinks", 1, "web", "edit"), True), "8080", "{port: 8080, edit: true}"),
        (Edit("set", ("sinks", 0, "window", "title"), "no"), "- window", '- window: {title: "no"}'),
        (
            Edit("set", ("source", "fps"), 2.5),
            '"rtsp://me:${SECRET}@127.0.0.1/a"',
            '{uri: "rtsp://me:${SECRET}@127.0.0.1/a", fps: 2.5}',
        ),
        (Edit("set", ("streams", "a", "source"), 0), "+5\n", "+5\nstreams:\n  a:\n    source: 0\n"),
        (Edit("rename", ("max_fps",), "seconds"), "max_fps", "seconds"),
    ],
)
def test_an_edit_changes_only_its_own_text(edit, old, new):
    assert rewritten(GARAGE, [edit]) == GARAGE.replace(old, new)


def test_a_new_key_does_not_come_between_a_list_and_its_commented_out_items():
    text = "sinks:\n  - window\n  # - web: 8080\n"
    assert rewritten(text, [Edit("set", ("gate",), True)]) == f"{text}gate: true\n"


def test_a_stream_keeps_its_merge_when_the_one_that_it_copies_gets_a_region():
    text = rewritten(FILES["anchors"], [Edit("set", ("streams", "a", "regions", "door"), [1, 2, 3, 4])])
    assert "<<: *cam  # three\n    max_fps: 2\n    regions: {}\n  c: {<<: *cam, regions: {}}\n" in text


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit("remove", ("sinks", 3)), r"there is no sinks\[3\]"),
        (Edit("set", ("sinks", -1), "window"), r"there is no sinks\[-1\]"),
        (Edit("rename", ("streams", "a"), "b"), "there is no streams"),
        (Edit("rename", ("max_fps",), "sinks"), "there is already a sinks"),
        (Edit("rename", ("sinks", 0), "a"), "has no name"),
        (Edit("rename", ("max_fps",), "<<"), "special meaning"),
        (Edit("add", ("max_fps",), 1), "max_fps is not a list"),
        (Edit("set", ("sinks", "web"), 1), "sinks is not a mapping"),
        (Edit("set", ("source", "uri"), "demo"), r"\$\{SECRET\} would be lost"),
    ],
)
def test_an_impossible_edit_is_refused(edit, message):
    with pytest.raises(ConfigError, match=message):
        rewritten(GARAGE, [edit])
