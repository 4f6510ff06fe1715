import json
import random
import shutil
from pathlib import Path
from textwrap import dedent

import jsonschema
import pytest
import yaml

import streamproc as sp
from streamproc.config.checking import check
from streamproc.config.document import read_document
from streamproc.config.schema import Config
from streamproc.config.specs import classifiers
from streamproc.models.hub import read_labels
from tests.support import ROOT
from tests.support.scenes import RED, top, write_clip

FULL = """\
version: 1
source: {uri: 0, size: [1280, 720], format: nv21, fps: 30, orientation: 6}
preprocess:
  - crop: [0, 200, 720, 720]
  - rotate: 90
  - flip: horizontal
  - grayscale
classifier: {model: resnet18, max_results: 3}
regions:
  door: [40, 80, 300, 400]
  lamp: {rect: [400, 0, 200, 200], classifier: {model: lamp.tflite}}
queue: {policy: latest, size: 1}
state: {enter: 0.5, exit: 0.2, hold: 0.25}
gate: {max_age: 2.0}
overlay: {font: NotoSansCJK.ttc}
sinks:
  - window
  - jsonl: results.jsonl
  - record: out.mp4
  - web: 8080
  - mqtt: {host: 127.0.0.1, port: 1883, topic: streamproc}
streams:
  garage: {source: "rtsp://127.0.0.1/garage"}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        Path("p.yaml").write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return check(read_document("p.yaml"))

    return load


def faults(load, content):
    with pytest.raises(sp.ConfigError) as caught:
        load(content)
    return str(caught.value)


@pytest.mark.parametrize(
    "variant",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("\n", "\r\n").encode(),
        FULL.replace("nv21", "NV21").replace("latest", "Latest").replace("horizontal", "HORIZONTAL"),
        FULL.replace("[1280, 720]", "1280x720").replace("orientation: 6", "orientation: right_top"),
        FULL.replace("[1280, 720]", "1280 X 720").replace("[40, 80, 300, 400]", "40, 80, 300, 400"),
        FULL.replace("8080", '"8080"').replace("- window", "- window: {}"),
        "---\n# café\n" + FULL.rstrip(),
    ],
)
def test_files_as_people_save_and_type_them(load, variant):
    assert load(variant).model_dump(warnings=False) == load(FULL).model_dump(warnings=False)


def test_text_stays_text(load, monkeypatch):
    monkeypatch.setenv("SECRET", "a: {b} #${c}")
    config = load("""
        source: 0
        classifier: {labels: [no, on, 007, 1.10, 12:30], allow: no}
        regions: {off: [0, 0, 1, 1]}
        sinks:
          - mqtt: {username: 0123, password: "${SECRET}", topic: "$${kept}", tls: yes}
    """)
    assert config.classifier.labels == ["no", "on", "007", "1.10", "12:30"] and config.classifier.allow == [
        "no"
    ]
    mqtt = config.sinks[0].mqtt
    assert (mqtt.username, mqtt.password, mqtt.topic, mqtt.tls) == ("0123", "a: {b} #${c}", "${kept}", True)
    assert list(config.regions) == ["off"] and "a: {b}" not in repr(config)


def test_paths_are_relative_to_the_file_or_home(model, tmp_path, monkeypatch):
    folder = tmp_path / "mes vidéos"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy(model, tmp_path / "my model.tflite")
    write_clip(folder / "été 1.mp4", [RED])
    (folder / "p.yaml").write_text(
        "source: été 1.mp4\nclassifier: ~/my model.tflite\nsinks: [jsonl: o.jsonl]"
    )
    assert list(map(top, sp.Pipeline.from_yaml(folder / "p.yaml"))) == ["red"]
    assert (folder / "o.jsonl").stat().st_size


def test_every_mistake_is_reported_at_once(load):
    found = faults(
        load,
        """\
        source:
          uri: ${NO_SUCH_URL}
          format: nv211
          size: large
        clasifier: {}
        preprocess:
          - rotate: 45
          - crop: [1, 2, 3]
        regions:
          door: {rect: [0, 0, 9, 9], classifier: {max_result: 2}}
        frames: many
        sinks:
          - widow
          - record
          - jsonl: a.jsonl
            record: a.mp4
        frames: 0
        """,
    )
    expected = [
        "p.yaml:2: source.uri: the environment variable NO_SUCH_URL is not set",
        "p.yaml:3: source.format: format must be one of RGB, ",
        "p.yaml:4: source.size: must be two whole numbers, (width, height), not 'large'",
        "p.yaml:5: clasifier: unknown key (did you mean 'classifier'?)",
        "p.yaml:7: preprocess[0].rotate: expected a multiple of 90 degrees, not 45",
        "p.yaml:8: preprocess[1].crop: the rectangle must be four whole numbers",
        "p.yaml:10: regions.door.classifier.max_result: unknown key (did you mean 'max_results'?)",
        "p.yaml:13: sinks[0].widow: unknown key (did you mean 'window'?)",
        "p.yaml:14: sinks[1]: record needs a value",
        "p.yaml:15: sinks[2]: expected one of window, ",
        "p.yaml:17: frames: duplicate key, already given on line 11",
        "p.yaml:17: frames: expected greater than or equal to 1, not '0'",
    ]
    assert [line[: len(start)] for line, start in zip(found.splitlines(), expected, strict=True)] == expected


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 25))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "p.yaml:1: source: required"),
        ("source: 0\n'[key]': 1", "unknown key"),
        ("source: 0\nmodel: a.tflite", "model: unknown key (it belongs under classifier"),
        ("source: 0\ngate:", "gate.enabled: expected true or false, not nothing"),
        ("source: 0\nsinks:\n- jsonl: -", 'put "-" in quotes'),
        ("source: 0\nsinks:\n- record: {stream}.mp4", "quote a value that begins with {"),
        ("source: 0\nsinks:\n- jsonl: clip.mp4", "expected a file for lines of text"),
        ("source: ${A:-b}", "only a plain ${NAME}"),
        ("- a", "expected a mapping"),
        ("streams: {a: {max_fps: 1}}", "streams.a.source: required"),
        ("source: 0\nversion: 2", "p.yaml:2: version: expected version 1, not 2"),
        ("source: 0\nstate: {enter: 0.3, exit: 0.4}", "p.yaml:2: state: exit (0.4) must not be above enter"),
        ("source: 0\nseconds: .nan", "p.yaml:2: seconds: expected a number"),
        ("source:\n\turi: 0", "p.yaml:2: while scanning for the next token"),
        ("source: {uri: ${URL}}", 'put "${NAME}" in quotes'),
        ("source: {uri:0}", "put a space after the colon"),
        ('source: "C:\\Users\\me.mp4"', "single quotes"),
        ("source: !!python/object/apply:os.system [touch ran]", "tags are not supported"),
        ("source: 0\n# café".encode("latin-1") + b"\n", "p.yaml:2: this is not UTF-8"),
        ("source: 0\n---\nsource: 1", "p.yaml:2: expected a single document"),
        ("? [a]\n: b", "a key must be plain text"),
        ("a: &a [*a]", "contain themselves"),
        (BOMB, "more than 50,000 values"),
        ("[" * 100_000, "nested more than 32 deep"),
        ("#" * 300_000, "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(load, content, words):
    assert words in faults(load, content)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "content",
    [
        'source: "rtsp://admin:hunter2@cam/1',
        "source: {rtsp://admin:hunter2@cam/1}",
        "source: [rtsp://admin:hunter2@cam/1]",
        "source: 0\nstreams: rtsp://admin:hunter2@cam/1",
        "source: {uri: 0, size: 'rtsp://admin:hunter2@cam/1'}",
        "source: 0\nsinks: [mqtt: {password: [hunter2], pasword: hunter2}]",
        "source: 0\nsinks: [mqtt: {password:hunter2}]",
        "source: 0\nsinks:\n - mqtt:\n    password: *hunter2",
        "source: 0\nsinks:\n - mqtt:\n    password: !hunter2",
        "rtsp://admin:hunter2@cam/1",
    ],
)
def test_no_message_shows_a_password(load, content):
    assert "hunter2" not in faults(load, content)


def test_streams_merge_one_level_deep(load):
    streams = load("""
        source: &camera {format: nv21, fps: 10}
        preprocess: [rotate: 90]
        classifier: {model: m.tflite, labels: l.txt, device: auto}
        regions: {door: [0, 0, 9, 9]}
        gate: off
        streams:
          a: 0
          b:
            source: {<<: *camera, uri: 1, fps: 5}
            preprocess:
            classifier: {max_results: 1}
            regions: {lamp: {rect: [1, 1, 5, 5], classifier: lamp.tflite}}
            gate: {max_age: 9}
    """).each_stream()
    a, b = streams.values()
    assert [(s.source.uri, s.source.format, s.source.fps) for s in (a, b)] == [
        ("0", "NV21", 10),
        ("1", "NV21", 5),
    ]
    assert (len(a.preprocess), len(b.preprocess), a.gate.enabled, b.gate.enabled) == (1, 0, False, True)
    assert {n: (str(c.model), c.labels, c.device, c.max_results) for n, c in classifiers(b).items()} == {
        "door": ("m.tflite", Path("l.txt"), "auto", 1),
        "lamp": ("lamp.tflite", None, "auto", 1),
    }


def test_a_cameras_options_are_a_mistake_for_a_url_only_where_they_are_its_own():
    url, camera = "rtsp://127.0.0.1/garage", {"uri": 0, "size": "1280x720", "format": "nv21"}
    assert list(sp.Pipeline({"source": camera, "streams": {"garage": url}}).stats().streams) == ["garage"]
    with pytest.raises(sp.ConfigError, match="`size` does not apply to a URL"):
        sp.Pipeline({"source": camera | {"uri": url}})


def test_a_mangled_file_loads_or_is_refused(load):
    rng, refused = random.Random(0), 0
    pieces = [*"{}[]:,-&*!?|>'\"#\n\t ~", "null", "<<: ", "-1", "1e999", "${", "\0", "é", "source", "true"]
    for _ in range(400):
        text = FULL
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 8]) :]
        try:
            assert load(text.encode()).each_stream()
        except sp.ConfigError as error:
            refused += 1
            assert str(error).startswith("p.yaml:")
    assert refused > 200


def test_the_published_schema_is_current_and_agrees_with_the_loader():
    schema = json.loads((ROOT / "docs/pipeline.schema.json").read_text())
    assert schema == Config.model_json_schema(), "run: streamproc schema > docs/pipeline.schema.json"
    for text in [FULL, *(file.read_text() for file in (ROOT / "configs").glob("*.yaml"))]:
        jsonschema.validate(yaml.safe_load(text), schema)
    for wrong in ({"sauce": 0}, {"sinks": ["widow"]}, {"source": {"format": "nv22"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schema)


def test_text_that_was_copied_from_macos_or_a_web_page(load, tmp_path):
    apart = "ferme\u0301"
    config = load(
        f"source: 0\nclassifier: {{labels: [{apart}], allow: {apart}}}\nregions: {{{apart}: 0 0 1 1}}"
    )
    (tmp_path / "labels.txt").write_text(apart, "utf-8")
    found = (
        config.classifier.labels,
        config.classifier.allow,
        config.regions,
        read_labels(tmp_path / "labels.txt"),
    )
    assert [list(each) for each in found] == [["ferm\xe9"]] * 4
    assert "no-break spaces" in faults(load, "version: 1\nsource:\xa00\ngate: true")
    assert "remove the ```" in faults(load, "```yaml\nsource: 0\n```")
