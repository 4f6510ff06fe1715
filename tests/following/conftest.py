import pytest

import streamproc as sp
from tests.support.scenes import Listener


@pytest.fixture
def follow(model):
    """Runs frames through a pipeline whose model names red, green and blue, and gives what a sink heard."""

    def run(frames, follow="motion", **config):
        config = {"classifier": model, "follow": follow} | config
        sp.Pipeline(config, source=frames, sinks=[heard := Listener()]).run()
        return heard

    return run
