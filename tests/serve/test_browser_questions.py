"""Steps 2 and 3 of the Set up tab in Chromium, with the real command and a real ntfy server."""

import io
import re

import numpy as np
import pytest
import yaml
import zxingcpp
from PIL import Image
from playwright.sync_api import expect

from tests.support import need
from tests.support.ntfy import Ntfy
from tests.support.receiver import Receiver
from tests.support.scenes import BLUE, RED, camera, until
from tests.teaching.helpers import patch_model
from tests.web.browsing import PHONE, visiting
from tests.web.test_browser_regions import at, drag, swipe

FILE = """\
classifier: {backbone: small.tflite}
state: {hold: 0}
streams:
  yard:
    source: {uri: scene.png, loop: true, realtime: true, fps: 10}
    reference_size: [1000, 500]
    classifier: false
    regions:
      lamp: {rect: [900, 0, 100, 100], classifier: {teach: lamp}}
"""


@pytest.fixture
def served(serve, tmp_path):
    (folder := tmp_path / "home").mkdir()
    camera(folder, BLUE, name="scene", size=(200, 100))
    patch_model(folder / "small.tflite")
    (folder / "pipeline.yaml").write_text(FILE)
    return serve()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def submit(page, verb="Save"):
    press(page, verb)
    expect(page.locator("dialog")).to_have_count(0, timeout=120_000)


def is_near(found, wanted):
    return np.allclose(found, wanted, atol=5)


def scan(image):
    """The codes that an image on the page shows. OpenCV's reader misses about one good code in 75."""
    image.evaluate("image => image.decode()")
    return [code.text for code in zxingcpp.read_barcodes(Image.open(io.BytesIO(image.screenshot())))]


def test_from_a_taught_question_to_a_message(browser, served, tmp_path):
    with (
        Ntfy(tmp_path, attachments=True) as ntfy,
        visiting(browser, served, f"?token={served.token}") as page,
    ):
        page.click("#tabs >> text=Set up")
        press(page, "Add a question")
        page.get_by_label("Teach it states").check()
        expect(page.locator("dialog .box[data-name]")).to_be_visible()
        drag(page, (100, 50), (600, 450))
        page.get_by_role("textbox", name="Name").fill("Garage door")
        page.get_by_label("Its states").fill("open, unknown")
        press(page, "Save and teach")
        expect(page.locator("dialog p.problem[role=alert]")).to_contain_text("choose another name")
        page.get_by_label("Its states").fill("open, closed")
        submit(page, "Save and teach")

        for label, colour in ("open", RED), ("closed", BLUE):
            camera(served.folder, colour, name="scene", size=(200, 100))
            shows = "colour => Math.abs(document.querySelector('.teach-live canvas').getContext('2d').getImageData(2, 2, 1, 1).data[0] - colour) < 30"  # noqa: E501
            page.wait_for_function(shows, arg=colour[0])
            press(page, f"Capture {label}")
            expect(page.locator(".toast")).to_contain_text(label)
        expect(page.locator(".teach-live .teach-answer")).to_have_text("closed")
        page.get_by_role("link", name="Next: get an alert").click()

        press(page, "Add an alert")
        page.get_by_label("What to watch").select_option(label="Garage door")
        page.get_by_text("Use another ntfy server").click()
        page.get_by_label("Server").fill(f"http://127.0.0.1:{ntfy.port}")
        topic = page.get_by_label("Topic").input_value()
        link = f"ntfy://127.0.0.1:{ntfy.port}/{topic}?secure=false"
        expect(page.get_by_text("Open it here")).to_have_attribute("href", link)
        assert scan(page.locator(".setup-code")) == [link] and len(topic) > 30
        page.get_by_role("button", name="Send a test").dblclick()
        expect(page.locator(".setup-outcome")).to_have_text("The test was accepted, with a picture.")
        submit(page)
        rule = page.locator("#setup-rules .setup-items > li")
        expect(rule).to_contain_text("When Garage door is open, tell my phone.")
        expect(rule).to_contain_text("Waiting")

        camera(served.folder, RED, name="scene", size=(200, 100))
        expect(rule).to_contain_text("Firing")
        expect(rule).to_contain_text("1 recent message")
        press(page, "Remove Garage door")
        press(page, "Remove")
        expect(page.locator("dialog")).to_contain_text("An alert uses “Garage door”. Change or remove that")
        press(page, "Cancel")
        press(page, "Change Garage door")
        page.get_by_role("textbox", name="Name").fill("Big door")
        submit(page)
        expect(page.locator("#setup-questions")).to_contain_text("Now: open")
        served.post("teach/rename-class?stream=yard&region=Big+door", label="open", name="up")
        expect(page.locator("#setup-questions")).to_contain_text("Now: up")
        expect(rule).to_contain_text("Big door is up")
        page.get_by_label("Silence all alerts").select_option("3600")
        expect(rule).to_contain_text("Silenced")
        rule.get_by_role("button", name=re.compile("^Change")).click()
        page.get_by_label("For how long").select_option("300")
        page.get_by_label("Hours").select_option(label="at night")
        submit(page)
        expect(rule).to_contain_text("When Big door is up for 5 minutes, at night, tell my phone.")

        test, message = ntfy.messages(topic)
        assert "only a test" in test["message"] and message["message"].endswith("Garage door is open")
        assert ntfy.attachment(message).startswith(b"\xff\xd8")
        assert topic not in page.content() + served.file.read_text() + str(served.get("setup")) + served.log
    door = yaml.safe_load(served.file.read_text())["streams"]["yard"]["regions"]["Big door"]
    assert is_near(door["rect"], [100, 50, 500, 400])


def test_areas_and_lines_by_mouse_finger_and_keyboard(browser, served):
    """They stand beside the file's taught box. Only the last is saved, which loads the built-in detector."""

    def points():
        drawn = page.locator("dialog .outline[data-name] polygon").first.get_attribute("points")
        return [[*map(float, point.split(","))] for point in drawn.split()]

    def open_form(place):
        page.click("#tabs >> text=Set up")
        press(page, "Add a question")
        page.get_by_label(place).check()
        page.locator("dialog .outline[data-name]").scroll_into_view_if_needed()

    with visiting(browser, served, f"?token={served.token}") as page:
        open_form("In an area")
        drag(page, (50, 20), (450, 220))
        drag(page, (250, 20), (250, 100))
        assert is_near(points(), [[50, 20], [250, 100], [450, 20], [450, 220], [50, 220]])
        drag(page, (450, 20), (450, 220))
        page.get_by_label("Side 4").press("Enter")
        for key in "ArrowRight", "ArrowRight", "Shift+Tab", "Shift+Tab", "Delete":
            page.keyboard.press(key)
        assert is_near(points(), [[50, 20], [250, 100], [450, 220], [70, 120]])
        page.get_by_label("Crossing a line").check()
        drag(page, (300, 100), (300, 400))
        assert page.locator("[data-name] .arrow span").bounding_box()["x"] > at(page, 300, 0)[0]
        press(page, "Turn the arrow round")
        assert page.locator("[data-name] .arrow span").bounding_box()["x"] < at(page, 300, 0)[0]
        assert is_near(points(), [[300, 400], [300, 100]])

    with visiting(browser, served, f"?token={served.token}", **PHONE) as page:
        open_form("Crossing a line")
        swipe(page, (500, 75), (200, 100))
        until(lambda: np.allclose(points(), [[200, 100], [500, 500]], atol=10))
        page.get_by_role("textbox", name="Name").fill("Gate")
        drawn = points()
        press(page, "Save")
        failure = page.locator("dialog p.problem[role=alert]:not(:empty)")
        expect(failure.or_(page.get_by_text("0 in, 0 out"))).to_be_visible(timeout=300_000)
        need(not any("cannot download" in text.lower() for text in failure.all_inner_texts()), "needs DETR")
        press(page, "Add an alert")
        page.get_by_label("What to watch").select_option(label="Gate")
        page.get_by_label("Direction").select_option("in")
        page.get_by_label("Whom to tell").select_option("apprise")
        page.get_by_label("Apprise URL").fill("syslog://")
        press(page, "Save")
        expect(failure).to_contain_text("own files or programs")
        with Receiver() as receiver:
            receiver.status = 401
            page.get_by_label("Apprise URL").fill(f"json://127.0.0.1:{receiver.port}")
            press(page, "Send a test")
            expect(page.locator(".setup-outcome")).to_contain_text(re.compile("Not sent: .*401"))
        submit(page)
        expect(page.locator(".setup-rule")).to_have_text(
            "When Gate is crossed by a person, going in, tell me."
        )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    yard = yaml.safe_load(served.file.read_text())["streams"]["yard"]
    assert (yard["lines"], yard["follow"]) == ({"Gate": drawn}, ["person"])
    assert yard["regions"]["lamp"]["follow"] is False
