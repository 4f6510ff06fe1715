from contextlib import ExitStack

import pytest
import yaml
from playwright.sync_api import expect

from streamproc.sinks.web import WebSink
from tests.sinks.browsing import visiting
from tests.sinks.helpers import flat, lose, playing, result, running
from tests.support.scenes import until

CENTRES = """canvases => canvases.map(
    c => [...c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data].slice(0, 3))"""


def shows(page, selector, *colours):
    wanted = [pytest.approx(colour, abs=4) for colour in colours]
    until(lambda: page.eval_on_selector_all(f"{selector} canvas.painted", CENTRES) == wanted)


def test_one_stream_through_changes_an_outage_and_a_restart(browser):
    markup = '<img src=x onerror="document.title=1">'
    scenes = {"main": (flat((200, 40, 10)), result(names={"cat": "chat"}))}
    with ExitStack() as server:
        server.enter_context(running(sink := WebSink(0)))
        with visiting(browser, sink) as page:
            with playing(sink, scenes):
                shows(page, "#detail", (200, 40, 10), (200, 40, 10))  # the video, and what the model sees
                expect(page.locator(".categories li")).to_have_text(["chat90%", "dog6%", "fox1%"])
                expect(page.locator("#rates dd")).to_have_text(["30", "22", "41"])
                scenes["main"] = flat((0, 90, 250)), result(markup, scores={markup: 0.7})
                shows(page, "#video", (0, 90, 250))
                expect(page.locator(".state")).to_have_text(markup)
            lose(sink, "main", markup)
            expect(page.locator("#video .notice")).to_have_text(f"Offline {markup}")
            expect(page.locator(".state")).to_have_text("unknown")
            expect(page.locator("#changes .name")).to_have_text(["offline", markup, "chat"])
            assert page.locator("main img").count() == 0
            server.close()
            expect(page.locator("#status")).to_have_text("disconnected")
            with running(sink := WebSink(sink.port)), playing(sink, {"main": (flat(77), result())}):
                shows(page, "#video", (77, 77, 77))
                expect(page.locator("#status")).to_have_text("live")


@pytest.mark.parametrize(("width", "size"), [(1280, (2400, 1200)), (360, (480, 640))])
def test_dragging_gives_yaml_in_the_pictures_own_pixels(browser, width, size):
    long = "W" * 200
    scenes = {"main": (flat(99, size), result(long, scores={long: 0.5}))}
    with (
        running(sink := WebSink(0)),
        playing(sink, scenes),
        visiting(browser, sink, viewport={"width": width, "height": 900}) as page,
    ):
        shows(page, "#video", (99, 99, 99))
        expect(page.locator("#source")).to_contain_text(str(size[0]))
        x, y, across, down = map(page.locator("#picture").bounding_box().get, ("x", "y", "width", "height"))
        page.mouse.move(x + 0.75 * across, y + 0.25 * down)
        page.mouse.down()
        page.mouse.move(x + 0.5 * across, y + down + 30)  # leftwards, and out of the picture
        page.mouse.up()
        page.fill("#region-name", "no")
        left, top, wide, high = yaml.safe_load(page.inner_text("#yaml"))["regions"]["no"]
        assert (left, top, wide) == pytest.approx((size[0] / 2, size[1] / 4, size[0] / 4), abs=4)
        assert top + high == size[1]
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_grid_of_sixteen_plays_and_leads_to_each_stream(browser):
    names = [f"cam #{i}&" for i in range(16)]
    colours = [(15 * i, 200 - 10 * i, 99) for i in range(16)]
    scenes = {
        name: (
            flat(colour),
            result("open", stream=name, region="door"),
            result(None, stream=name, region="lamp"),
        )
        for name, colour in zip(names, colours, strict=True)
    }
    with (
        running(sink := WebSink(0), names, ["door", "lamp"]),
        playing(sink, scenes),
        visiting(browser, sink) as page,
    ):
        shows(page, "#grid", *colours)
        expect(page.locator("#status")).to_have_text("16 of 16 live")
        expect(page.locator(".states").first).to_have_text("door: open · lamp: unknown")
        page.locator(".tile").nth(9).click()
        shows(page, "#detail", *[colours[9]] * 3)
        page.drag_and_drop("#frame", "#frame", source_position={"x": 9, "y": 9})
        assert list(yaml.safe_load(page.inner_text("#yaml"))["streams"][names[9]]["regions"]) == ["region"]
        page.click("#back")
        shows(page, "#grid", *colours)


def test_a_token_is_asked_for_once_and_results_show_with_no_video(browser):
    sink, scenes = WebSink(0, token="é &token"), {"main": (None, result())}
    with running(sink), playing(sink, scenes, pictures=False), visiting(browser, sink) as page:
        page.fill("#token", "é &token")
        page.keyboard.press("Enter")
        expect(page.locator(".state")).to_have_text("cat")
        assert page.url == sink.url
        expect(page.locator("#video .notice")).to_contain_text("Results only")
        expect(page.locator("#picker")).to_be_hidden()
