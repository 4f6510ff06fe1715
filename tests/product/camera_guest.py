"""Runs inside the guest that test_camera.py boots: the source's checks, and then the whole product."""

import gc
import sys
from pathlib import Path

import streamproc as sp
from tests.sources import vivid_guest
from tests.support import vivid
from tests.support.scenes import Collector, read_jsonl, top, until

SIZE = (320, 180)
DIVIDER = "the whole product\n"


def check_the_product(model):
    from streamproc.cli.commands import app

    results = Path(model).with_name("results.jsonl")  # what the guest writes stays in the guest
    for name in vivid.COLORSPACE, vivid.ENCODING, vivid.QUANTIZATION:
        vivid.control(name, vivid.DEFAULT)
    app(["cameras"], standalone_mode=False)
    for format in "NV21", "YV12":
        vivid.set_format(format, SIZE)
        app(["run", "0", "--model", model, "--frames", "5", "--jsonl", str(results)], standalone_mode=False)
        assert {line["categories"][0]["label"] for line in read_jsonl(results.read_text())} == {"red"}
        assert f"320x180 {format}" in sp.Pipeline({"source": 0, "classifier": model}).explain()

    sink = Collector()
    with sp.Pipeline({"source": {"uri": 0, "fps": 5}, "classifier": model}, sinks=[sink]) as pipeline:
        until(lambda: sink.results)
        vivid.control(vivid.PERCENT_DROPPED, 100)
        until(lambda: not pipeline.stats().online)
        vivid.control(vivid.PERCENT_DROPPED, 0)
        until(lambda: pipeline.stats().reconnects == 1)
        vivid.control(vivid.UNPLUG, 1)
        until(lambda: pipeline.stats().reconnects == 2)
        seen = len(sink.results)
        until(lambda: len(sink.results) > seen + 3)
    assert top(sink.results[-1]) == "red" == sink.results[-1].state
    print("all seen")


if __name__ == "__main__":
    gc.set_threshold(100_000)  # under emulation, the collector takes seconds over the imports
    vivid_guest.run_checks()
    print(DIVIDER, end="", flush=True)
    check_the_product(sys.argv[1])
    gc.freeze()  # and again at exit
