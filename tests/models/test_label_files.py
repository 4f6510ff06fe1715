"""Label maps in JSON, YAML and CSV, as tools write them and as people save them."""

import csv
import io
import json
import random
from contextlib import suppress

import pytest
import yaml

import streamproc as sp
from streamproc.models.labels.files import parse_labels
from tests.models.helpers import Classifier
from tests.support.models import linear_model

NAMES = a, b, c = ("café au lait", "dog, big", "no")
BY_NUMBER = {2: c, 0: a, 1: b}

FILES = [
    (".json", json.dumps(NAMES)),
    (".json", json.dumps(BY_NUMBER, indent="\t", ensure_ascii=False)),
    (".json", json.dumps({name: index for index, name in BY_NUMBER.items()}, indent=1)),  # Keras, torchvision
    (".json", json.dumps({index: [f"n0{index}", name] for index, name in BY_NUMBER.items()})),
    (".json", json.dumps({"model_type": "vit", "label2id": {}, "id2label": BY_NUMBER})),
    (".json", json.dumps({"modelName": "tm-my-image-model", "labels": NAMES, "imageSize": 224})),
    (".json", json.dumps([{"id": index + 1, "name": name} for index, name in BY_NUMBER.items()])),
    (".json", json.dumps(list(BY_NUMBER.items()))),
    (".json", f'[\n  "{a}",\n  "{b}",\n  "{c}",\n]'),
    (".txt", json.dumps(BY_NUMBER, indent=1)),
    (".txt", f"{{0: {a!r},\n 1: {b!r},\n 2: {c!r}}}"),
    (".txt", repr(list(NAMES))),
    (".txt", f"- {a}\n- {b}\n- {c}"),
    (".txt", f"{c}: 2\n{a}: 0\n{b}: 1"),
    (".txt", f'{a}\n"{b}"\n{c}'),
    (".txt", f"Labels:\n{a}\n{b}\n{c}"),
    (".txt", f"# my classes\n0 {a}\n1 {b}\n2 {c}"),
    (".txt", f'id\tname\n2\t{c}\n0\t{a}\n1\t"{b}"'),
    (".yaml", f"# classes\n- {a}\n- {b}\n- {c}  # not false"),
    (".yaml", f"path: data\nnc: 3\nnames:\n  2: {c}\n  0: {a}\n  1: {b}"),
    (".YML", f"names: [{a}, '{b}', {c}]"),
    (".yaml", f"{a}\n{b}\n{c}"),
    (".csv", f'{a}\n"{b}"\n{c}'),
    (".csv", f"{a}\n{b}\n{c}"),
    (".csv", f'label\n{a}\n"{b}"\n{c}'),
    (".csv", f'{a},"{b}",{c}'),
    (".csv", f'2,{c}\n0,{a}\n1,"{b}"'),
    (".csv", f"{c};2\n{a};0\n{b};1"),
    (".csv", f'index,mid,display_name\n0,/m/1,{a}\n1,/m/2,"{b}"\n2,/m/3,{c}'),
    (".csv", f"sep=;\nMy classes;;\n;;\nClass ID;Class Name;Pictures\n3;{c};1\n1;{a};40\n2;{b};7\n;;\n"),
    (".csv", f"Nummer;Bezeichnung\n2;{c}\n0;{a}\n1;{b}"),
    (".csv", f',label,name\n0,0.0,{a}\n1,1.0,"{b}"\n2,2.0,{c}'),  # pandas
    (".csv", f'"name", "label"\n"{c}", "2"\n"{a}", "0"\n"{b}", "1"'),
    (".csv", f'name,pictures\n{a},1\n"{b}",40\n{c},7'),
    (".csv", f'```csv\nid,name\n2.00E+00,{c}\n0.00E+00,{a}\n1.00E+00,"{b}"\n```'),
    (".txt", f"0 {a}\n1 {b}\n2 {c}".replace(" ", "\xa0")),
    (".pbtxt", "\n".join(f"item {{\n  id: {n + 1}\n  name: '{name}'\n}}" for n, name in BY_NUMBER.items())),
    (".tsv", f"0\t{a}\n1\t{b}\n2\t{c}"),
]


@pytest.fixture
def load(path):
    """The labels that a model gets from a file."""

    def load(content, suffix, classes=3):
        linear_model(path, [[1, 0, 0]] * classes)
        (file := path.with_name(f"labels{suffix}")).write_bytes(content.encode())
        return Classifier(path, labels=file).labels

    return load


@pytest.mark.parametrize(("suffix", "text"), FILES)
def test_every_form_however_it_is_saved(load, suffix, text):
    for saved in text, "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n", text.replace("\n", " \r"):
        assert load(saved, suffix) == NAMES


@pytest.mark.parametrize(
    ("suffix", "text", "names"),
    [
        (".txt", "[other]\ncat\ndog", ("[other]", "cat", "dog")),
        (".txt", "Class 1\nClass 0\nClass 2", ("Class 1", "Class 0", "Class 2")),
        (".txt", "name\naddress\ndate", ("name", "address", "date")),
        (".txt", "4:3\n16:9\n1:1", ("4:3", "16:9", "1:1")),
        (".txt", "label\ncat\ndog\nnone", ("cat", "dog", "none")),
        (".json", '{"0": 0, "1": 1, "10": 2}', ("0", "1", "10")),
        (".json", '{"0": "2", "1": "0", "2": "1"}', ("2", "0", "1")),
        (".json", '{"name": 1, "label": 0, "class": 2}', ("label", "name", "class")),
        (".json", "[10, 20, 50]", ("10", "20", "50")),
        (".yaml", "[on, off, 007]", ("on", "off", "007")),
        (".csv", "id,name\n1,20\n0,10\n2,none", ("10", "20", "none")),
        (".csv", "id,name\n1,20\n0,10\n2,50", ("10", "20", "50")),
    ],
)
def test_names_that_look_like_something_else(load, suffix, text, names):
    assert load(text, suffix) == names


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".json", '{"0": "a", "1": "b", "3": "c"}', "none has the number 2"),
        (".json", '{"0": "a", "1": "b", "1": "c", "2": "d"}', "the key '1' twice"),
        (".yaml", "0: a\n1: b\n1: c\n2: d", "the key '1' twice"),
        (".txt", '{\n"0": "a",\n"1": "b"', "looks like JSON or YAML, but has a mistake at line 3"),
        (".json", '{"n01": "a", "n02": "b", "n03": "c"}', "neither a list of labels nor a mapping"),
        (".json", '["a", null, "c"]', "where the name of a label should be"),
        pytest.param(".json", "[" * 100_000, "nested too deeply", id="deep"),
        (".csv", "n01,a\nn02,b\nn03,c", "several columns: put the heading `name`"),
        (".csv", "id,name\n0,a\n1,b\n5,c", "none has the number 2"),
        (".csv", "id,name\n7,a\n5,b\n6,c", "none has the number 0"),
        (".csv", "id,rank,name\n0,2,a\n1,1,b\n2,0,c", "numbers its labels in two ways"),
        (".csv", "id,name\n2,c\nO,a\n1,b", "none has the number"),
        (".csv", "id,name\n", "no labels under them"),
        (".csv", "id,name\n0,\n1,\n2,", "no labels under their heading"),
        (".json", '// mine\n{\n"0": "a",\n"1": "b"\n}', "a mistake at line 1"),
        (".xlsx", "PK\x03\x04", "a spreadsheet"),
        (".rtf", "{\\rtf1\\ansi\na\\\nb}", "rich text"),
        (".xml", "<?xml version='1.0'?>\n<a/>\n<b/>", "XML"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(load, suffix, text, message):
    with pytest.raises(sp.ModelError, match=message):
        load(text, suffix)


@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".txt", "0 a\n1 b"), (".json", '{"0": "a", "1": "b"}'), (".csv", "id,name\n0,a\n1,b")],
)
def test_a_files_own_numbers_are_not_shifted_to_make_room(load, suffix, text):
    with pytest.raises(sp.ModelError, match="2 labels, but the model has 3"):
        load(text, suffix)
    assert load(text.replace("1", "2").replace("0", "1"), suffix) == ("background", "a", "b")


def test_imagenets_thousand_fit_tensorflows_thousand_and_one(load, caplog):
    labels = load(json.dumps({index: f"n{index}" for index in range(1000)}, indent=1), ".json", 1001)
    assert (labels[0], labels[934]) == ("background", "n933")
    assert "'background' put first" in caplog.text


def test_whatever_the_standard_writers_write_is_read_back():
    dice = random.Random(0)
    for _ in range(150):
        starts = ["", "7 ", "é", "a: ", "it's ", 'a "b" ', "x, ", "x; ", "# ", "- ", "[", "😀"]
        names = tuple(f"{dice.choice(starts)}n{index}" for index in range(dice.randint(2, 12)))
        pairs = dice.sample(list(enumerate(names)), len(names))
        csv.writer(table := io.StringIO(), delimiter=dice.choice(",;\t")).writerows([("id", "name"), *pairs])
        texts = {".json": json.dumps(dict(pairs)), ".yaml": yaml.dump(dict(pairs)), ".csv": table.getvalue()}
        for suffix, text in texts.items():
            assert parse_labels(text.encode(), "labels", suffix) == names


def test_fuzzed_maps_give_labels_or_a_model_error():
    dice, accepted = random.Random(1), 0
    pieces = [*'{}[]",;:\t\n\n-&*?01', "names", "id", "cat", ": ", "- ", "null"]
    for _ in range(3000):
        text = "".join(dice.choices(pieces, k=dice.randint(1, 10)))
        with suppress(sp.ModelError):
            labels = parse_labels(text.encode(), "labels", dice.choice([".json", ".csv", ".txt"]))
            assert labels and all(isinstance(label, str) for label in labels)
            accepted += 1
    assert 300 < accepted < 2900
