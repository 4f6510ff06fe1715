import random
from contextlib import suppress

import pytest

import streamproc as sp
from streamproc.models.labels import MAX_BYTES
from streamproc.models.labels.files import parse_labels
from tests.models.helpers import Classifier
from tests.support.models import linear_model

NAMES = ("café au lait", "dog, big", "猫")


@pytest.fixture
def load(path):
    """The labels that a model of three classes gets from a file."""
    linear_model(path)

    def load(content):
        file = path.with_name("labels.txt")
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return Classifier(path, labels=file).labels

    return load


@pytest.mark.parametrize(
    "text",
    [
        "{0}\n{1}\n{2}",
        "\ufeff{0}\r\n{1}\r\n{2}\r\n\r\n",
        "{0}\r{1}\r{2}\r",
        "\n  {0} \n\n{1}\t\n{2}\n \n",
        "0 {0}\n1 {1}\n2 {2}\n",
        "\ufeff2:{2}\r\n0:{0}\r\n1: {1}\r\n",
        "   0  {0}\n   1\t{1}\n   2,{2}\n",
        "1. {0}\n2. {1}\n3. {2}\n",
        "background\n{0}\n{1}\n{2}\n",
        "0 __background__\n1 {0}\n2 {1}\n3 {2}\n",
        "{0}\n{1}\n{2}\n???\n",
    ],
)
def test_files_as_they_are_saved(load, text):
    assert load(text.format(*NAMES)) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ("5 euro", "10 euro", "20 euro"),
        ("1 star", "2 star", "3 star"),
        ("2", "0", "1"),
        ("0 cats", "dog", "7up"),
    ],
)
def test_names_may_begin_with_numbers(load, names):
    assert load("\n".join(names)) == names


def test_a_list_that_is_one_short_is_shifted_only_if_its_numbers_say_so(load, caplog):
    with pytest.raises(sp.ModelError, match=r"2 labels, but the model has 3.*add the missing one"):
        load("cat\ndog\n")  # if its last line is lost, a shift would make every name wrong
    assert load("1 cat\n2 dog\n") == ("background", "cat", "dog")
    assert any("'background' put first" in message for message in caplog.messages)


def test_a_blank_line_is_a_class_if_the_count_needs_it(load):
    assert load("cat\n\ndog\n") == ("cat", "1", "dog")


def test_a_list_is_taken_as_it_is_and_overrides_the_model(colours):
    assert Classifier(colours, labels=iter(["0 a", "1 b", "2 c"])).labels == ("0 a", "1 b", "2 c")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\nc\nd\ne", "labels.txt has 5 labels, but the model has 3 classes"),
        ("a\nb\nc\nd", "4 labels, but the model has 3"),
        ("background\na", "2 labels, but the model has 3"),
        ("a", "1 labels, but the model has 3"),
        ("0 a\n1 b\n3 c", "none has the number 2"),
        ("0 a\n1 b\n1 c", "none has the number 2"),
        ("0 a\nb\n2 c", "but not the line 'b'"),
        (" \n\n", "no labels in it"),
        ("a\ncafé\nc".encode("cp1252"), r"not UTF-8 text \(line 2\): save it as UTF-8"),
        (b"\xef\xbb\xbfa\n\xe9\nc", r"not UTF-8 text \(line 2\)"),
        ("a\r\nb\r\nc".encode("utf-16"), "is not UTF-8 text.*save it as UTF-8"),  # Notepad's "Unicode"
        ("a\nb\nc".encode("utf-16-le"), "save it as UTF-8"),
        pytest.param(b"a" * (MAX_BYTES + 1), "larger than 16 MB", id="huge"),
    ],
)
def test_bad_files(load, content, message):
    with pytest.raises(sp.ModelError, match=message):
        load(content)


def test_a_missing_file(colours, tmp_path):
    with pytest.raises(sp.ModelError, match=r"cannot read the labels .*none\.txt: No such file"):
        Classifier(colours, labels=tmp_path / "none.txt")


def test_any_numbered_list_survives_shuffling():
    dice = random.Random(0)
    for _ in range(300):
        names = tuple(f"{dice.choice(['7 ', 'é', 'a:', ''])}n{index}" for index in range(dice.randint(1, 15)))
        lines = [f"{index}{dice.choice([' ', ':', ': ', chr(9)])}{name}" for index, name in enumerate(names)]
        dice.shuffle(lines)
        assert parse_labels(dice.choice(["\n", "\r\n"]).join(lines).encode(), "labels") == names


def test_fuzzed_files_give_labels_or_a_model_error():
    dice, accepted = random.Random(1), 0
    pieces = [
        b"0",
        b"1",
        b"2",
        b"9" * 5000,
        b" ",
        b":",
        b"\n",
        b"\n",
        b"\r",
        b"cat",
        b"\xff",
        b"\0",
        "²٣".encode(),
    ]
    for _ in range(5000):
        with suppress(sp.ModelError):
            labels = parse_labels(b"".join(dice.choices(pieces, k=dice.randint(0, 12))), "labels")
            assert labels[-1]
            assert all(label == label.strip() and "\n" not in label for label in labels)
            accepted += 1
    assert 500 < accepted < 4500
