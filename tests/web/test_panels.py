"""The Teach and History panels, in Chromium."""

import re
from contextlib import ExitStack
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import streamproc as sp
from streamproc.teaching.unlabelled import unlabelled_of
from tests.sinks.helpers import flat, lose, result, running, sink_of, tell
from tests.support.scenes import until
from tests.teaching.conftest import own_cache  # noqa: F401
from tests.teaching.helpers import best, tinted, write_tints, write_video
from tests.teaching.scenes import save
from tests.web.browsing import PHONE, visiting
from tests.web.panels import ask, counts, examples, show, start_again, teaching, write_history

ZONE = "America/New_York"
MIDNIGHT = datetime(2025, 11, 2, tzinfo=ZoneInfo(ZONE)).timestamp()  # of a day with 25 hours
SMALL = {"viewport": {"width": 600, "height": 600}, "reduced_motion": "reduce"}  # it costs less to draw
MARKUP = "&lt;b&gt; & it's #1%"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("panels")


@pytest.fixture(scope="module")
def server(home):
    states = [(MIDNIGHT + 1800 * step, ("red", "blue")[step % 2]) for step in range(-2, 52)]
    history = write_history(home / "history", states, picture=flat((60, 200, 60), (96, 48)))
    with teaching(home, history, {"clips": {"folder": home / "clips", "before": 0.2, "after": 0.2}}) as sink:
        yield sink


@pytest.fixture
def door(server, home):
    show(server, "red")
    return start_again(server, home / "door")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def waiting(page, condition):
    """A page only runs its side of a request while Playwright is being called."""
    until(lambda: page.wait_for_timeout(50) or condition())


def drop(page, target, *paths):
    """As from a file manager."""
    target.scroll_into_view_if_needed()
    box, session = target.bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        session.send(
            "Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data}
        )


def test_from_no_folder_to_an_answer_by_mouse_and_keyboard(browser, server, door):
    with visiting(browser, server, "#panel=teach", **SMALL) as page:
        guide, name, answer = (
            page.locator(each) for each in (".teach-guide", ".name-form input", ".teach-live")
        )
        expect(guide).to_contain_text("Start by naming")
        name.fill("red")
        name.press("Enter")
        expect(guide).to_contain_text("press Capture")
        button(page, "Capture red").hover()
        page.mouse.down()
        waiting(page, lambda: counts(door)["red"] >= 3)
        page.mouse.up()
        expect(page.locator("#toast")).to_contain_text(re.compile(r"Added \d+ examples"))
        expect(guide).to_contain_text("second class")
        name.fill("RED")
        name.press("Enter")
        expect(page.get_by_text("already a class called 'red'")).to_be_visible()

        show(server, "blue")
        name.fill(MARKUP)
        name.press("Enter")
        button(page, f"Capture {MARKUP}").press("Space")
        expect(answer.locator(".teach-answer")).to_have_text(MARKUP)
        expect(page.locator(".teach-nearest .teach-figure").first).to_have_text(MARKUP)
        expect(page.locator(".teach-accuracy")).to_contain_text("Too few examples")
        assert "too few" not in page.inner_text(".teach-accuracy")  # it is said once
        assert counts(door)[MARKUP] == 1
        page.keyboard.down("Enter")
        waiting(page, lambda: counts(door)[MARKUP] >= 3)
        page.keyboard.up("Enter")
        expect(page.locator("#toast")).to_contain_text(re.compile(r"Added \d+ examples"))
        page.keyboard.press("Control+z")
        waiting(page, lambda: counts(door)[MARKUP] == 1)

        button(page, "lamp").click()
        expect(guide).to_contain_text("Start by naming")
        server.camera.frozen = True
        expect(answer).to_contain_text("No answer")
        server.camera.frozen = False


def test_the_page_says_which_class_has_no_night_examples(browser, server, door):
    rng = np.random.default_rng(4)
    write_tints(door, rng, red=4, blue=4)
    save(door / "red" / "night.png", tinted("red", rng)[..., [0, 0, 0]] // 2)
    with visiting(browser, server, "#panel=teach", **SMALL) as page:
        expect(page.locator(".teach-accuracy")).to_contain_text("'blue' has no night examples")


def test_examples_are_reviewed_moved_deleted_and_uploaded(browser, server, door, tmp_path):
    rng = np.random.default_rng(4)
    write_tints(door, rng, red=6, blue=6)
    save(door / "blue" / "stray.png", tinted("red", rng))
    write_video(door / "blue" / "film.mp4", [tinted("blue", rng) for _ in range(3)])
    with visiting(browser, server, "#panel=teach", **SMALL) as page:
        red, blue = (page.get_by_role("region", name=label, exact=True) for label in ("red", "blue"))
        expect(button(blue, "film.mp4").locator("img")).to_have_js_property("naturalWidth", 64)
        expect(button(page.locator(".teach-accuracy"), "stray.png")).to_be_visible()
        button(page, "Move to red").click()
        expect(page.locator(".teach-accuracy .teach-answer")).to_contain_text("100% likely")
        with page.expect_download() as download:
            button(page, "Download the model").click()
        download.value.save_as(model := tmp_path / download.value.suggested_filename)
        assert model.name == "door.tflite" and best(sp.ImageClassifier(model), tinted("blue", rng)) == "blue"

        button(red, "1.png").click()
        button(red, "3.png").click(modifiers=["Shift"])
        page.keyboard.press("Delete")
        expect(red.locator("h3")).to_have_text("red 4 examples")
        button(page, "Undo").click()
        expect(red.locator("h3")).to_have_text("red 7 examples")
        button(page, "Select all: red").click()
        button(page.get_by_role("toolbar"), "Move").click()
        button(page.get_by_role("dialog"), "blue").click()
        expect(red.get_by_text("No examples yet")).to_be_visible()
        assert counts(door) == {"red": 0, "blue": 14}

        (bad := tmp_path / "bad.jpg").write_text("no picture")
        red.locator("[type=file]").set_input_files([save(tmp_path / "good.png", tinted("red", rng)), bad])
        expect(page.locator("#toast")).to_contain_text(
            re.compile("Added 1 example.*Left out 1 file.*bad.jpg")
        )
        write_tints(tmp_path / "dropped", rng, red=2)
        drop(page, page.locator(".teach-live"), tmp_path / "good.png")
        expect(page.locator("#toast")).to_contain_text("Drop pictures on the class")
        drop(page, page.locator(".teach-classes li", has_text="red"), tmp_path / "dropped")
        expect(page.locator("#toast")).to_contain_text("Added 2 examples")
        button(page, "Edit: red").click()
        page.keyboard.type("crimson\n")
        button(page, "Edit: crimson").click()
        assert counts(door) == {"crimson": 3, "blue": 14}
        button(page, "Delete this class").click()
        waiting(page, lambda: counts(door) == {"blue": 14})


def test_on_a_phone_a_finger_captures(browser, server, door):
    write_tints(door, np.random.default_rng(5), red=3, blue=3)
    with visiting(browser, server, "#panel=teach", **PHONE, reduced_motion="reduce") as page:
        expect(page.locator(".teach-live .teach-answer")).to_have_text("red")
        (capture := button(page, "Capture red")).tap()
        expect(page.locator("#toast")).to_contain_text("Added 1 example")
        capture.evaluate("button => button.scrollIntoView({block: 'center'})")
        box, touch = capture.bounding_box(), page.context.new_cdp_session(page)
        finger = {"x": box["x"] + 9, "y": box["y"] + 9}
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [finger]})
        waiting(page, lambda: counts(door)["red"] >= 7)
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(page.locator("#toast")).to_contain_text(re.compile(r"Added \d+ examples"))
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_a_followed_subject_is_captured_labelled_and_listed_as_a_visit(browser, server, door):
    boxes = [(4, 12, 20, 20), (38, 12, 20, 20)]
    for file in unlabelled_of(door, "main").files():
        file.unlink()
    following = server.config["regions"]["door"] | {"follow": lambda frame: list(boxes)}
    server.camera.picture[:, 32:64] = 60, 60, 200
    server.pipeline.update(server.config | {"regions": {"door": following}})
    with ExitStack() as undo, visiting(browser, server, "#panel=teach", **SMALL) as page:
        undo.callback(server.pipeline.update, server.config)
        page.get_by_label("New class").fill("jay")
        page.keyboard.press("Enter")
        (second := page.locator(".teach-subjects button").nth(1)).click()
        expect(second).to_have_attribute("aria-pressed", "true")
        button(page, "Capture jay").click()
        expect(page.locator("#toast")).to_contain_text("to “")
        boxes.pop(0)
        button(page.locator(".teach-group"), "Other…").click()
        page.get_by_role("dialog").get_by_label("New class").fill("robin")
        page.keyboard.press("Enter")
        expect(page.locator(".teach-live .teach-answer")).to_have_text("jay")
        stored = {label: np.asarray(Image.open(files[0])) for label, files in examples(door).items()}
        tints = {label: (rgb.shape, rgb.mean(axis=(0, 1)).argmax()) for label, rgb in stored.items()}
        assert tints == {"jay": ((24, 24, 3), 2), "robin": ((24, 24, 3), 0)}
        until(lambda: ask(server, "state")[1]["streams"][0]["regions"][0]["subjects"][0]["state"] == "jay")
        boxes.clear()
        expect(page.locator(".teach-live")).to_contain_text("No subject is in view")
        page.get_by_role("link", name="History").click()
        expect(page.locator(".history-event").filter(has_text="jay")).to_contain_text("stayed")
        expect(page.locator(".history-key li").filter(has_text="jay")).to_have_text("jay 1 visit")


def test_history_of_a_day_when_the_clocks_go_back(browser, server, door):
    write_tints(door, np.random.default_rng(6), red=3, blue=3)
    with visiting(browser, server, "#panel=history", timezone_id=ZONE, locale="en-GB", **SMALL) as page:
        events, track = page.locator(".history-event"), page.locator(".history-track").first
        expect(events.filter(has_text=re.compile("^[^A-Z]*red")).first).to_be_visible()
        server.camera.show("blue")
        button(events.filter(has_text=re.compile("^▶?blue")), "Play the clip").first.click()
        page.wait_for_function("() => document.querySelector('video').seekable.length")
        assert page.locator("video").evaluate("video => video.seekable.end(0)") > 0.2
        page.keyboard.press("Escape")

        page.get_by_label("Day", exact=True).fill("2025-11-02")
        expect(track).to_have_attribute("aria-label", "blue 25 times, 12 h 30 min; red 25 times, 12 h 30 min")
        expect(events).to_have_count(30)
        button(page, "Show older").click()
        expect(events).to_have_count(50)
        expect(events.locator("time").filter(has_text="01:30:00")).to_have_count(2)
        noon = page.locator(".history-axis").first.get_by_text("12:00")
        assert noon.evaluate("tick => tick.style.left") == "52%"
        track.click(position={"x": track.bounding_box()["width"] * 12.5 / 25, "y": 9})
        expect(events.locator("time")).to_have_text(["11:30:00", "11:00:00"])
        page.get_by_label("State", exact=True).select_option("blue")
        page.reload()
        expect(events.locator("time")).to_have_text(["11:30:00"])

        button(page, "This was wrong").click()
        button(page.get_by_role("dialog"), "red").click()
        waiting(page, lambda: counts(door) == {"red": 4, "blue": 3})
        button(page, "The day before").click()
        expect(events.locator("time")).to_have_text(["23:30:00"])


def test_history_with_no_sink_for_all_cameras(browser):
    markup, now = "<img src=x onerror=alert(1)>", datetime.now().timestamp()
    with (
        running(sink := sink_of("web", 0), ["yard", markup]),
        visiting(browser, sink, "#panel=history") as page,
    ):
        expect(page.get_by_text("--history FOLDER")).to_be_visible()
        expect(page.get_by_text("Nothing happened")).to_be_visible()
        tell(sink, result(markup, stream="yard", timestamp=now))
        lose(sink, markup, markup)
        expect(page.locator(".history-event h3")).to_have_text(["offline", markup])
        expect(page.locator(".history-lane h3")).to_have_text(["yard", markup])
        expect(page.get_by_role("link", name="Teach")).to_be_hidden()
        page.get_by_label("Camera", exact=True).select_option("yard")
        expect(page.locator(".history-event h3")).to_have_text([markup])
        sink.close()
        expect(page.locator(".history-stale")).to_be_visible()
