"""Whoever reads /video.mjpg has the latest picture, without waiting for the one after it."""

import threading
from contextlib import closing

import av
import numpy as np
import pytest

from streamproc.kernels import to_rgb
from streamproc.sources import SourceOptions, make_source
from tests.sinks.helpers import flat, picture, running, sink_of
from tests.support.scenes import until
from tests.web.browsing import visiting

GREYS = 40, 120, 200
SHOWS = """(grey) => {
    const [image, context] = [document.querySelector('#mjpeg'), new OffscreenCanvas(1, 1).getContext('2d')];
    context.drawImage(image, 0, 0, 1, 1);
    return Math.abs(context.getImageData(0, 0, 1, 1).data[0] - grey) < 4;
}"""


@pytest.fixture
def sink():
    with running(sink := sink_of("web", 0), fps=0.1):
        sink.show(picture(flat(GREYS[0])))
        yield sink


def test_an_img_shows_each_picture_when_it_comes(browser, sink):
    with visiting(browser, sink, "health") as page:
        page.evaluate("document.body.append(Object.assign(new Image(), {id: 'mjpeg', src: 'video.mjpg'}))")
        for grey in GREYS:
            sink.show(picture(flat(grey)))
            until(lambda grey=grey: page.evaluate(SHOWS, grey))


def test_ffmpeg_gets_each_picture_once_when_it_comes(sink):
    options = {"probesize": "32", "fpsprobesize": "0"}
    with av.open(f"{sink.url}video.mjpg", format="mpjpeg", options=options, timeout=30) as video:
        frames = video.decode()
        for grey in GREYS:
            if grey != GREYS[0]:
                sink.show(picture(flat(grey)))
            assert np.allclose(next(frames).to_ndarray(format="rgb24"), grey, atol=3)


def test_our_own_source_gets_each_picture_when_it_comes(sink):
    with closing(make_source(SourceOptions(f"{sink.url}video.mjpg"))) as source:
        source.open()  # it uses up the first picture
        captures = source.captures(threading.Event())
        for grey in GREYS[1:]:
            threading.Timer(0.2, sink.show, [picture(flat(grey))]).start()
            assert np.allclose(to_rgb(next(captures).frame), grey, atol=3)
