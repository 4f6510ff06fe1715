"""Which output is read and what it means: binary models, signatures, features, groups and embeddings."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.litert_model.litert_model import OpCode
from ai_edge_litert.tools import flatbuffer_utils
from numpy.testing import assert_allclose

import streamproc as sp
from tests.models.helpers import Classifier, labels_of, quantised_net, scores, softmax, solid
from tests.support.models import COLOURS, LABELS, Net, head, linear_model, metadata

PIXEL = np.array([3, 2, 1])
RAW = {"mean": 0, "std": 1}


@pytest.mark.parametrize("ending", [None, "LOGISTIC"])
@pytest.mark.parametrize(
    "labels", [("cat", "dog"), ("bird", "none"), ("background", "bird"), ("label", "no label")]
)
def test_one_output_with_two_labels_scores_the_second(path, ending, labels):
    classifier = Classifier(linear_model(path, [[-1, 0, 1]], ending=ending), labels=labels, **RAW)
    assert classifier.labels == labels
    assert_allclose(scores(classifier, solid(0, 0, 5)), softmax([0, 5]), atol=1e-5)
    assert labels_of(classifier.classify(solid(5, 0, 0))) == list(labels)
    assert Classifier(path, labels=["dog"]).labels == ("dog",)
    with pytest.raises(sp.ArgumentError, match="always 1"):
        Classifier(path, labels=labels, activation="softmax")


def two_signatures(path):
    """`other` comes first, and negates what `serving_default` gives."""
    net = Net()
    for key, last in ("other", "NEG"), ("serving_default", "ABS"):
        picture = net.tensor((1, 1, 1, 3))
        net.graph.set_inputs([picture])
        net.graph.set_outputs([y := net.op(last, [picture])])
        net.model.add_signature(key, net.graph, [("x", picture)], [(f"{key}_scores", y)])
        if key == "other":
            net.graph = net.model.add_subgraph("second")
    path.write_bytes(net.model.serialize())
    return path


def test_signatures(path):
    two_signatures(path)
    for options, sign in ({}, 1), ({"signature": "other", "output": "other_scores"}, -1):
        assert_allclose(
            scores(Classifier(path, activation="none", **RAW, **options), solid(*PIXEL)), sign * PIXEL
        )
    with pytest.raises(sp.ArgumentError, match=r"no signature 'othr': it has .*did you mean 'other'"):
        Classifier(path, signature="othr")


def test_the_labels_choose_the_output(path):
    linear_model(path, np.ones((4, 3)), np.eye(3))
    (found,) = Classifier(path, labels=COLOURS, **RAW).classify(solid(*PIXEL)).heads
    assert (found.name, found.index, labels_of(found)) == ("head1", 0, list(COLOURS))
    with pytest.raises(sp.ModelError, match="fit its outputs 'head1' and 'head2': set output"):
        Classifier(linear_model(path, np.ones((8, 3)), np.eye(3), -np.eye(3)), labels=COLOURS)


@pytest.mark.parametrize("output", [1, "1", "head1", "light"])
def test_an_output_by_position_or_name(path, output):
    heads, files = [head("colour"), head("light", [("b", LABELS, None)])], {"b": "dark\nbright"}
    linear_model(path, np.eye(3), [[0, 0, 0], [1, 1, 1]], metadata=metadata([0], [1], heads), files=files)
    assert labels_of(Classifier(path, output=output).classify(solid(*PIXEL))) == ["bright", "dark"]
    with pytest.raises(sp.ArgumentError, match=r"no output 2: it has 0 \(head0 or colour\), 1"):
        Classifier(path, output=2)


def with_extras(path, boxes=False):
    """Gives the top class, a map, and its features, and only then its scores."""
    net = Net()
    picture = net.tensor((1, 4, 4, 3))
    maps = net.op("ABS", [picture], name="maps")
    means = net.op(
        "MEAN", [maps, net.constant([1, 2], "int32")], (1, 3), schema.ReducerOptionsT(), name="means"
    )
    dense = [means, net.constant(2 * np.eye(3)), net.constant(np.zeros(3))]
    logits = net.op("FULLY_CONNECTED", dense, (1, 3), schema.FullyConnectedOptionsT(), name="logits")
    best = net.op(
        "ARG_MAX", [logits, net.constant([1], "int32")], (1,), schema.ArgMaxOptionsT(2), dtype="int32"
    )
    if boxes:
        maps = net.op("RESHAPE", [maps, net.constant([1, 12, 4], "int32")], (1, 12, 4))
    return net.save(path, [picture], [best, maps, means, logits])


@pytest.mark.parametrize("labels", [None, COLOURS])
def test_outputs_that_are_no_scores_are_passed_over(path, labels):
    classifier = Classifier(with_extras(path), labels=labels, **RAW)
    (found,) = classifier.classify(solid(*PIXEL)).heads
    assert_allclose(found.scores, softmax(2 * PIXEL), atol=1e-5)
    assert [row["role"] for row in classifier.describe()["Tensors"]][1:] == ["unused output"] * 2 + ["output"]
    with pytest.raises(sp.ModelError, match=r"'maps' is \[1, 4, 4, 3\], not one list"):
        Classifier(path, output="maps")
    with pytest.raises(sp.ModelError, match="like a detector"):
        Classifier(with_extras(path, boxes=True))


def test_a_recurrent_model_forgets_the_picture_before(path):
    net = Net()
    picture, state, output = net.tensor((1, 1, 1, 3)), net.tensor((1, 3)), net.tensor((1, 3))
    row = net.op("RESHAPE", [picture, net.constant([1, 3], "int32")], (1, 3))
    inputs = [row, net.constant(np.eye(3)), net.constant(np.eye(3)), net.constant(np.zeros(3)), state]
    net.graph.add_op(OpCode.RNN, inputs, [output], builtin_options=schema.RNNOptionsT())
    file = flatbuffer_utils.read_model_from_bytearray(net.save(path, [picture], [output]).read_bytes())
    graph = file.subgraphs[0]
    graph.tensors[graph.operators[-1].inputs[-1]].isVariable = True
    flatbuffer_utils.write_model(file, path)
    classifier = Classifier(path, activation="none", **RAW)
    for _ in range(2):
        assert_allclose(scores(classifier, solid(*PIXEL)), PIXEL)


def test_groups_match_adding_by_hand():
    random, names = np.random.default_rng(0), list("abcdefgh")
    for _ in range(40):
        values, owners = random.dirichlet(np.ones(8)), random.choice(["X", "Y", ""], 8).tolist()
        expected, groups = {}, {}
        for name, owner, value in zip(names, owners, values, strict=True):
            expected[owner or name] = expected.get(owner or name, 0) + value
            if owner:
                groups.setdefault(owner, []).append(name)
        classifier = Classifier(
            lambda _, v=values: v, size=(2, 2), labels=names, groups=groups, activation="none"
        )
        result = classifier.classify(solid(0, 0, 0))
        assert classifier.labels == tuple(expected)
        assert_allclose(result.heads[0].scores, list(expected.values()), atol=1e-6)
        assert labels_of(result) == sorted(expected, key=expected.get, reverse=True)[:3]
        assert all(classifier.labels[c.index] == c.label for c in result.categories)


def test_filters_see_groups(path):
    options = {"labels": COLOURS, "groups": {"cool": ["green", "blue"]}, **RAW}
    result = Classifier(linear_model(path), allow="cool", score_threshold=0.3, **options).classify(
        solid(*PIXEL)
    )
    assert [(c.label, c.score) for c in result.categories] == [("cool", pytest.approx(1 - softmax(PIXEL)[0]))]
    with pytest.raises(sp.ArgumentError, match="'blue', which is in a group"):
        Classifier(path, deny=["blue"], **options)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["gren"]}, "names 'gren'.*did you mean 'green'"),
        ({"a": ["red"], "b": ["red"]}, "'red' is in two groups"),
        ({"red": ["blue"]}, "has the name of a class"),
        ({"a": []}, "no members"),
        (["cat"], "for a model with ImageNet's classes"),
        (["cats"], "no built-in group 'cats'.*did you mean 'cat'"),
        ({"a": [1]}, "groups must"),
        (7, "groups must"),
    ],
)
def test_bad_groups(colours, groups, message):
    with pytest.raises(sp.ArgumentError, match=message):
        Classifier(colours, groups=groups)


@pytest.mark.parametrize(
    "model",
    [{}, {"ending": "SOFTMAX", "shape": (4, 8, 8, 3)}, {"dtype": "int8", "output_quantization": (0.1, 3)}],
)
def test_an_embedding_is_what_the_last_layer_sees(path, model):
    picture = np.zeros((8, 16, 3), np.uint8)
    picture[:, 8:] = PIXEL
    classifier = Classifier(linear_model(path, np.ones((5, 3)), **model), **RAW)
    found = classifier.embed(picture, roi=(8, 0, 8, 8))
    assert (found.dtype, found.tolist()) == (np.float32, PIXEL.tolist())
    assert_allclose(classifier.embed(picture), PIXEL / 2, atol=0.5)
    assert len(scores(classifier, picture)) == 5


def test_a_quantised_embedding_has_real_values(path):
    whole = Interpreter(
        str(quantised_net(path)),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    whole.allocate_tensors()
    whole.set_tensor(whole.get_input_details()[0]["index"], np.full((1, 32, 32, 3), (200, 90, 10), np.uint8))
    whole.invoke()
    (pooled,) = (each for each in whole.get_tensor_details() if list(each["shape"]) == [1, 1, 1, 8])
    expected = (whole.get_tensor(pooled["index"]).ravel() - 90.0) * 0.02
    assert_allclose(Classifier(path).embed(solid(200, 90, 10)), expected, atol=0.05)


def test_a_model_with_no_last_layer(path):
    net = Net()
    picture = net.tensor((1, 1, 1, 3))
    with pytest.raises(sp.ModelError, match="cannot give an embedding"):
        Classifier(net.save(path, [picture], [net.softmax(picture)])).embed(solid(*PIXEL))
    assert Classifier(two_signatures(path), **RAW).embed(solid(*PIXEL)).tolist() == PIXEL.tolist()
