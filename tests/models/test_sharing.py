"""Threads, the pool of interpreters, and an external delegate."""

import gc
import os
import shutil
import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamproc as sp
from tests.models.helpers import Classifier, solid
from tests.support import need
from tests.support.models import COLOURS, colour_model

FRAMES = [solid(255, 0, 0), solid(0, 255, 0), solid(0, 0, 255)]

# The smallest delegate: it claims no operator, but leaves a mark in the file that its one option names.
DELEGATE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef struct Delegate { char *path; int (*prepare)(void *, struct Delegate *); void *rest[8]; } Delegate;
static int prepare(void *context, Delegate *self) { return fclose(fopen(self->path, "w")); }
Delegate *tflite_plugin_create_delegate(char **keys, char **values, int count, void (*report)(const char *)) {
    if (count != 1) { report("no device"); return NULL; }
    Delegate *self = calloc(1, sizeof *self);
    self->path = strdup(values[0]);
    self->prepare = prepare;
    return self;
}
void tflite_plugin_destroy_delegate(Delegate *self) { free(self); }
"""


def inputs_in_use_at_once(classifiers):
    """The addresses of the inputs that the classifiers are given while all are inside `fill` together."""
    together, addresses = threading.Barrier(len(classifiers), timeout=60), set()

    def fill(tensor):
        addresses.add(tensor.ctypes.data)
        tensor.fill(0)
        together.wait()

    with ThreadPoolExecutor(len(classifiers)) as threads:
        list(threads.map(lambda classifier: classifier.infer(fill), classifiers))
    return addresses


def each_thread_gets_its_own_answer(classifier, count=300):
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(lambda n: classifier.classify(FRAMES[n % 3]).categories[0].label, range(count))
        return list(answers) == [COLOURS[n % 3] for n in range(count)]


def test_many_threads_on_one_classifier(colours, cores):
    cores(3)
    assert each_thread_gets_its_own_answer(Classifier(colours))


def test_classifiers_share_a_pool_that_the_cores_bound(colours, cores):
    cores(7)
    (link := colours.with_name("link.tflite")).symlink_to(colours)
    classifiers = [
        sp.ImageClassifier(link if n % 2 else colours, threads=2, max_results=n + 1) for n in range(12)
    ]
    classifiers[0].reserve(100)
    reserved = inputs_in_use_at_once(classifiers[:3])
    assert len(reserved) == 3

    def fill(tensor):
        used.add(tensor.ctypes.data)
        os.sched_yield()

    used = set()
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda classifier: classifier.infer(fill), classifiers * 20))
    assert used <= reserved


@pytest.mark.parametrize(("count", "threads"), [(1, 1), (2, 2), (64, 4)])
def test_default_threads(colours, cores, count, threads):
    cores(count)
    assert sp.ImageClassifier(colours).threads == threads


def test_a_failed_fill_leaves_the_only_interpreter_usable(colours, cores):
    cores(1)
    classifier = Classifier(colours, threads=2)
    with pytest.raises(IndexError) as held:  # its traceback keeps the view alive
        classifier.infer(lambda tensor: tensor[99])
    assert classifier.classify(FRAMES[1]).categories[0].label == "green"
    assert held.traceback


def test_a_replaced_file_is_read_again_and_the_old_one_runs_on(path):
    old = Classifier(colour_model(path))
    new = Classifier(colour_model(path, ["cat", "dog", "bird", "fish"]))
    assert [c.classify(FRAMES[0]).categories[0].label for c in (old, new)] == ["red", "cat"]


def test_interpreters_go_with_the_last_classifier(colours):
    classifier, interpreters = Classifier(colours), weakref.WeakSet()
    classifier.infer(lambda tensor: interpreters.add(tensor.base.owner))
    assert interpreters
    del classifier
    gc.collect()
    assert not interpreters


@pytest.mark.filterwarnings("error")
def test_an_external_delegate(colours, tmp_path):
    library, mark = tmp_path / "libmark.so", tmp_path / "mark"
    command = [need(shutil.which("cc"), "needs a C compiler"), "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=DELEGATE, text=True, check=True)
    classifier = Classifier(colours, delegate=library, delegate_options={"mark": mark})
    assert mark.exists()
    assert "libmark.so" in classifier.runs_on
    assert each_thread_gets_its_own_answer(classifier)
    assert len(inputs_in_use_at_once([classifier] * 2)) == 2
    with pytest.raises(sp.ModelError, match=r"libmark\.so cannot be loaded.*no device"):
        Classifier(colours, delegate=library)
    with pytest.raises(sp.ModelError, match=r"libnone\.so cannot be loaded.*No such file"):
        Classifier(colours, delegate=tmp_path / "libnone.so")
