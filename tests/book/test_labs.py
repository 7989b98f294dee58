"""The labs in Chromium: played by mouse, keyboard and touch, and held to torch."""

import re
import runpy
import shutil
import unicodedata
from contextlib import nullcontext
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import expect
from torch import nn

from mlpcourse import mlp, show_lab
from mlpcourse.teaching.labs import LABS, showing
from tools import ROOT, browser, chapters
from tools import labs as command
from tools.lab_data import names as names_data
from tools.lab_data import packing

HANDWRITING = runpy.run_path(str(Path(__file__).with_name("handwriting.py")))
strokes = HANDWRITING["strokes"]
DESKTOP = {"width": 1280, "height": 900}
PHONE_SCREEN = 640  # what the browser's bars leave of a phone's 844 pixels
TORCH = {"none": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "ReLU": nn.ReLU, "ELU": nn.ELU, "GELU": nn.GELU}

# Each word, number or "3.7 × 10⁻⁶" that takes two lines, or that does not fit in its cell or panel.
BROKEN_TEXT = r"""lab => {
    const faults = [], texts = document.createTreeWalker(lab, NodeFilter.SHOW_TEXT), range = new Range();
    for (let text; (text = texts.nextNode()); )
        for (const word of text.data.matchAll(/(below\s)?[^\s-]+(\s×\s\S+)?/g)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const boxes = [...range.getClientRects()];
            const room = text.parentElement.closest("td, th, .lab-status, .lab-live").getBoundingClientRect();
            const outside = box => box.left < room.left - 1 || box.right > room.right + 1;
            if (boxes.some(box => outside(box) || box.top > boxes[0].top + 6)) faults.push(word[0]);
        }
    return faults;
}"""

# The greatest height that a control needs, together with all the plots and tables and the sentence about them.
TALLEST_SPAN = """lab => {
    const boxes = selector => [...lab.querySelectorAll(selector)].map(part => part.getBoundingClientRect());
    const shown = ".lab-area, .lab-table, .lab-bars, .lab-pixels, .lab-signs, .lab-status";
    const results = boxes(shown).filter(box => box.height);
    const height = all => Math.max(...all.map(box => box.bottom)) - Math.min(...all.map(box => box.top));
    const controls = boxes("input, select, .lab-button").filter(box => box.height);
    return Math.max(...controls.map(control => height([control, ...results])));
}"""

expect.set_options(timeout=30_000)


class Mouse:
    """A reader's hand. Each kind does the same few things in its own way."""

    def __init__(self, page):
        self.page, self.lab = page, page.locator(".lab-live")
        self.status = self.lab.get_by_role("status")

    def activate(self, control, **where):
        control.click(**where)

    def press(self, name, times=1):
        for _ in range(times):
            self.activate(self.lab.get_by_role("button", name=name))

    def choose(self, group, option):
        self.activate(self.lab.get_by_role("radiogroup", name=group).get_by_role("radio", name=option, exact=True))

    def select(self, name, option):
        self.lab.get_by_role("combobox", name=name).select_option(option)

    def enter(self, text):
        box = self.lab.get_by_role("textbox")
        box.clear()
        box.press_sequentially(text)

    def slide(self, name, end):
        slider = self.lab.get_by_role("slider", name=name, exact=True)
        self.activate(slider, position={"x": 3 if end == "Home" else slider.bounding_box()["width"] - 3, "y": 15})

    def drag(self, name, across, down):
        """Move a grip by so many 40ths of its plot's width."""
        grip = self.lab.get_by_label(name)
        box, stride = self.reveal(grip), grip.locator("..").locator(".lab-area").bounding_box()["width"] / 40
        centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        self.trace(np.linspace(centre, centre + stride * np.array([across, down]), 3))

    def write(self, digit):
        self.draw(strokes(HANDWRITING["UPRIGHT"][digit]))

    def draw(self, lines):
        box = self.reveal(self.lab.locator(".lab-pad"))
        for line in lines:
            self.trace([box["x"], box["y"]] + line * box["width"] / 100)

    def reveal(self, element):
        element.evaluate("element => element.scrollIntoView({block: 'center', behavior: 'instant'})")
        return element.bounding_box()

    def trace(self, points):
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def says(self, text):
        expect(self.status).to_contain_text(text)

    def number(self, before):
        return float(re.search(rf"{before}\s([\d.]*\d)", self.status.inner_text())[1])

    def values(self):
        """The number beside each slider."""
        texts = self.lab.locator(".lab-slider .lab-value").all_inner_texts()
        return [float(text.replace("−", "-")) for text in texts if text[-1].isdigit()]

    def set(self, name, value):
        self.lab.get_by_role("slider", name=name, exact=True).fill(f"{value:g}")

    def snapshot(self):
        """What the controls hold, and what the lab says."""
        held = self.lab.locator("input, select").evaluate_all(
            "inputs => inputs.map(input => [input.checked, input.value])"
        )
        return held, self.lab.inner_text()


class Finger(Mouse):
    def activate(self, control, **where):
        control.tap(**where)

    def write(self, digit):
        self.draw(strokes(HANDWRITING["CONTINENTAL"][digit]))

    def trace(self, points):
        assert self.swipe(points) == 0, "the finger scrolled the page"

    def swipe(self, points):
        """Move a finger through the points, and return how far the page scrolled."""
        screen, top = self.page.context.new_cdp_session(self.page), self.page.evaluate("scrollY")
        for number, (x, y) in enumerate(points):
            kind = "touchMove" if number else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return self.page.evaluate("scrollY") - top


class Keyboard(Mouse):
    def type(self, control, keys):
        assert control.evaluate("control => (control.focus(), control.tabIndex >= 0)"), "Tab does not reach it"
        for key in keys:
            self.page.keyboard.press(key)

    def activate(self, control):
        self.type(control, ["Space"])

    def select(self, name, option):
        menu = self.lab.get_by_role("combobox", name=name)
        self.type(menu, ["Home"] + ["ArrowDown"] * menu.locator("option").all_inner_texts().index(option))

    def slide(self, name, end):
        self.type(self.lab.get_by_role("slider", name=name, exact=True), [end])

    def drag(self, name, across, down):
        self.type(self.lab.get_by_label(name), self.arrows(across, down))

    def write(self, digit):
        keys, lines = [], strokes(HANDWRITING["BLOCKS"][digit])
        for line in lines:
            keys += [*self.arrows(*line[0] - getattr(self, "pen", [7, 3])), "Space"]
            keys += [key for start, end in pairwise(line) for key in self.arrows(*end - start)] + ["Space"]
            self.pen = line[-1]
        self.type(self.lab.locator(".lab-pad"), keys)

    def arrows(self, across, down):
        across, down = int(across), int(down)
        return ["ArrowRight"] * across + ["ArrowLeft"] * -across + ["ArrowDown"] * down + ["ArrowUp"] * -down


# Each lab is played as its chapter asks, and must give the chapter's folded answer.


def perceptron(hand):
    hand.says("Correct on 3 of 4 examples")
    hand.drag("Rotate the line", 9, 0)
    hand.drag("Shift the line", -4, 4)
    hand.says("Correct on 4 of 4 examples")
    line = hand.values()
    hand.press("Step")
    hand.says("This is correct, so there is no update")
    hand.press("Step", 3)
    hand.says("Converged after 0 updates")
    assert hand.values() == line
    hand.choose("Function", "XOR")
    hand.says("Correct on 3 of 4 examples")
    hand.press("Start from zero")
    hand.press("Step", 11)
    hand.press("Run")
    hand.says("The parameters after epoch 3 are the same as before epoch 3")
    expect(hand.lab.get_by_role("button", name="Run")).to_be_visible()
    hand.slide("b", "Home")
    hand.says("Correct on 2 of 4 examples")


def hidden(hand):
    hand.says("segments meet")
    hand.drag("Rotate hidden unit 1", 0, -8)
    hand.says("segments meet")
    hand.drag("Rotate hidden unit 2", 8, 0)
    hand.drag("Shift hidden unit 2", 14, -14)
    hand.says("segments do not meet")
    hand.press("Tanh network")
    hand.says("XOR is solved")
    hand.drag("Shift the output unit", -4, -4)
    hand.says("Correct on 2 of 4 examples")
    hand.choose("Activation", "none")
    hand.says("segments meet")
    hand.press("Step network")
    hand.says("XOR is solved")
    hand.slide("Stage", "Home")
    hand.says("At the input, the blue and orange segments meet")
    expect(hand.lab.get_by_label("Shift the output unit")).to_be_hidden()
    hand.slide("b (1)2", "Home")
    hand.says("Correct on 3 of 4 examples")


def backprop(hand):
    def gradient():
        return hand.lab.locator(".lab-results [data-name=gw1_11]")

    hand.says("= 1 · 2 + 3 · (−1) + 1")
    hand.press("Next", 9)
    hand.press("Back")
    hand.says("= −2 · 3 · 0.25")
    expect(hand.lab.locator(".lab-diagram .lit")).to_have_text(["3", "0.25", "−2"])
    expect(hand.lab.locator(".lab-diagram .result")).to_have_text("−1.5")
    expect(gradient()).to_have_count(0)
    hand.slide("Step number", "End")
    expect(gradient()).to_have_text("−3")
    hand.choose("Input", "−4")
    expect(gradient()).to_have_text("0.1093")
    hand.choose("Input", "2")
    hand.choose("Weight", "0")
    expect(gradient()).to_have_text("0")
    hand.press("Update with")
    expect(gradient()).to_have_text("−0.1376")


def playground(hand):
    hand.says("After 100 epochs")
    assert hand.number("accuracy") > 95
    hand.slide("Epoch", "Home")
    hand.says("After 0 epochs")
    hand.press("Play")
    expect(hand.status).not_to_contain_text("After 0 epochs")
    hand.slide("Epoch", "End")
    hand.choose("Data", "spirals")
    hand.choose("Hidden units", "16")
    hand.choose("Activation", "ReLU")
    hand.says("After 100 epochs")
    expect(hand.lab.locator(".lab-tiles canvas")).to_have_count(16)
    assert hand.number("accuracy") > 95
    hand.choose("Learning rate", "1")
    assert hand.number("accuracy") < 70
    hand.says("Dead units: 15 of 16")
    expect(hand.lab.locator(".lab-tiles").get_by_text("dead")).to_have_count(15)
    expect(hand.lab.locator(".lab-tiles path")).to_have_count(1)


def digits(hand):
    hand.says("Test image 1, with label 7. The prediction is 7")
    for digit in range(10):
        hand.press("Clear")
        hand.says("Draw a digit")
        hand.write(digit)
        assert prediction(hand) == digit
    hand.press("Test image")
    hand.says("Test image 2, with label 2. The prediction is 2")


def prediction(hand):
    hand.page.evaluate("new Promise(requestAnimationFrame)")  # not the prediction for a stroke that is half drawn
    return hand.number("prediction is")


def race(hand):
    def losses():
        rows = [row.split("\t") for row in hand.lab.locator("tbody tr:visible").all_inner_texts()]
        return {name.strip(): as_number(loss) for name, _, loss in rows}

    hand.says("After 160 updates")
    straight = losses()
    hand.choose("Valley", "diagonal")
    growth = {name: loss / straight[name] for name, loss in losses().items()}
    assert growth["SGD"] == growth["momentum"] == 1 and min(growth["RMSprop"], growth["Adam"]) > 1000
    assert 1 < growth["Adadelta"] < 2
    hand.choose("Learning rates", "1.1")
    expect(hand.lab.get_by_role("row", name="SGD")).to_contain_text("0.0209")
    for valley in ("diagonal", "straight"):
        hand.choose("Valley", valley)
        assert [name for name, loss in losses().items() if loss == np.inf] == ["SGD"]
    hand.slide("Update", "Home")
    hand.says("All runs start from the same point")
    hand.slide("Update", "End")
    hand.choose("Learning rates", "1")
    hand.choose("Compare", "schedules")
    hand.says("After 160 updates: constant has the lowest loss")
    hand.choose("Gradient", "noisy")
    assert max(losses(), key=losses().get) == "constant"
    hand.choose("Optimizer", "SGD")
    hand.says("constant has the lowest loss")
    hand.activate(hand.lab.get_by_role("checkbox", name="constant"))
    expect(hand.lab.locator(".lab-line.blue")).to_have_count(0)


def as_number(loss):
    """A loss as the race writes it, such as 3.7 × 10⁻⁶."""
    python = "".join(unicodedata.normalize("NFKC", loss).split()).replace("−", "-")
    return float(python.replace("diverged", "inf").replace("below", "1×").replace("×10", "e"))


def names(hand):
    hand.enter("San")
    hand.says("The most likely next token is a space")
    assert next_tokens(hand)[" "] > 0.5 and list(next_tokens(hand))[1] == "t"
    hand.select("Country", "China")
    assert max(next_tokens(hand).values()) < 0.25
    before = samples(hand)
    hand.press("New names")
    assert samples(hand) != before and {name[:3] for name in samples(hand)} == {"san"}

    hand.select("Country", "Germany")
    hand.enter("oberhause")
    hand.press(re.compile("^n, "))
    expect(hand.lab.get_by_role("textbox")).to_have_value("oberhausen")
    hand.says("The most likely next token is the end of the name")
    real, endings = next_tokens(hand), [name[10:] for name in samples(hand)]
    assert set(samples(hand, ".copy")) == {"oberhausen"}
    hand.enter("xxxxhausen")
    assert (next_tokens(hand), [name[10:] for name in samples(hand)]) == (real, endings)

    hand.enter("")
    hand.slide("Temperature", "End")
    hand.says("Different names: 12 of 12")
    order = list(next_tokens(hand))
    hand.slide("Temperature", "Home")
    assert list(next_tokens(hand)) == order and hand.number("Different names:") == len(set(samples(hand))) < 12


def next_tokens(hand):
    bars = "bars => bars.map(bar => [bar.dataset.token, +bar.dataset.probability])"
    return dict(hand.lab.locator("[data-probability]").evaluate_all(bars))


def samples(hand, kind="li"):
    return hand.lab.locator(f".lab-signs {kind}").all_text_contents()


PLAYS = {play.__name__: play for play in (perceptron, hidden, backprop, playground, digits, race, names)}


@pytest.fixture
def open_lab(chromium):
    """Opens a page and gives its lab to a hand. When the test ends, the page must have had no fault."""
    opened = []

    def open_at(address, kind=Mouse, **options):
        page = chromium.new_page(**{"viewport": DESKTOP, "reduced_motion": "reduce"} | options)
        opened.append((page, browser.load(page, address)))
        return kind(page)

    yield open_at
    for page, faults in opened:
        page.close()
        assert faults == []


@pytest.fixture
def alone(open_lab, tmp_path):
    def open_alone(name, kind=Mouse, **options):
        (tmp_path / "lab.html").write_text(showing.page(name), "utf-8")
        return open_lab(tmp_path / "lab.html", kind, **{"viewport": {"width": 720, "height": 900}} | options)

    return open_alone


def chapter_of(html, name):
    [path] = [path for path in html.glob("chapters/*.html") if f'data-lab="{name}"' in path.read_text("utf-8")]
    return path.relative_to(html).as_posix()


@pytest.mark.parametrize("name", LABS)
def test_by_mouse_on_a_page_of_its_own(alone, name):
    PLAYS[name](alone(name))


@pytest.mark.parametrize("name", LABS)
def test_by_keyboard_in_the_dark_book_from_a_file(open_lab, html, name):
    hand = open_lab(html / chapter_of(html, name), Keyboard, color_scheme="dark")
    expect(hand.lab).to_have_css("background-color", "rgb(29, 34, 41)")
    for key in ("Tab", "Tab", "Enter", "Tab"):  # the second link of the page skips to the lab
        hand.page.keyboard.press(key)
    expect(hand.lab.locator(":focus")).to_be_in_viewport()
    PLAYS[name](hand)

    still = hand.page.locator(".lab img")
    expect(still).to_be_hidden()
    hand.page.emulate_media(media="print")
    expect(still).to_be_visible()
    expect(hand.lab).to_be_hidden()


@pytest.mark.parametrize("name", LABS)
def test_by_touch_in_the_light_book_on_a_phone_under_a_sub_path(open_lab, html, site, name):
    hand = open_lab(site + chapter_of(html, name), Finger, viewport=browser.PHONE, has_touch=True, color_scheme="light")
    expect(hand.lab).to_have_css("background-color", "rgb(245, 247, 249)")
    PLAYS[name](hand)
    assert browser.overflow(hand.page) == []
    assert hand.lab.evaluate(BROKEN_TEXT) == []
    assert hand.lab.evaluate(TALLEST_SPAN) <= PHONE_SCREEN


@pytest.mark.parametrize("name", LABS)
def test_after_the_back_button_the_controls_agree_with_the_results(open_lab, html, name):
    hand = open_lab(html / chapter_of(html, name))
    fresh = hand.snapshot()
    for group in hand.lab.get_by_role("radiogroup").all()[::-1]:
        group.get_by_role("radio", checked=False).last.click()
    for slider in hand.lab.get_by_role("slider").all():
        slider.press("Home" if slider.input_value() != slider.get_attribute("min") else "End")
    for box in hand.lab.get_by_role("checkbox").all():
        box.click()
    for menu in hand.lab.get_by_role("combobox").all():
        menu.select_option(index=1)
    for box in hand.lab.get_by_role("textbox").all():
        box.fill("sa")
    changed = hand.snapshot()
    assert changed != fresh

    hand.page.goto((html / "book/notation.html").as_uri())
    hand.page.go_back()
    settle(hand)
    assert hand.snapshot() in (fresh, changed)  # a browser may have kept the whole page


def settle(hand):
    """Wait until the page has stood still for ten frames."""
    hand.page.evaluate("""async () => {
        for (let still = 0, last; still < 10; last = scrollY) {
            await new Promise(requestAnimationFrame);
            still = scrollY === last ? still + 1 : 0;
        }
    }""")


@pytest.mark.parametrize("name", [name for name in LABS if name != "digits"])  # which has no slider
def test_a_finger_that_scrolls_from_a_slider_leaves_it_alone(alone, name):
    hand = alone(name, Finger, viewport=browser.PHONE, has_touch=True)
    hand.page.add_style_tag(content="body { padding-block: 1000px }")
    for slider in hand.lab.get_by_role("slider").all():
        before = hand.snapshot()
        for share, drift in [(0.3, 0), (0.7, 25)]:
            box = hand.reveal(slider)
            start = np.array([box["x"] + share * box["width"], box["y"] + box["height"] / 2])
            assert hand.swipe(np.linspace(start, start + [drift, -60], 6)) > 0
            settle(hand)
            assert hand.snapshot() == before

        slider.fill(slider.get_attribute("max"))
        expect(slider).to_have_value(slider.get_attribute("max"))
        box = hand.reveal(slider)
        end = np.array([box["x"] + box["width"] - 9, box["y"] + box["height"] / 2])
        hand.trace(np.linspace(end, end + [-box["width"], 4], 6))
        expect(slider).to_have_value(slider.get_attribute("min"))
        settle(hand)


@pytest.mark.parametrize(("name", "width"), list(product(LABS, [328, 358, 582, 688])))
def test_with_any_choice_no_number_or_word_is_broken_or_sticks_out(alone, name, width):
    hand = alone(name, viewport={"width": width, "height": 900})
    hand.page.add_style_tag(content="body { overflow-wrap: break-word }")  # as in the book
    faults = hand.lab.evaluate(f"""lab => {{
        const faults = [], look = () => faults.push(...({BROKEN_TEXT})(lab));
        for (const control of lab.querySelectorAll("[type=radio], button:not(.lab-player)")) control.click(), look();
        lab.querySelector("[type=radio]")?.click();
        [...lab.querySelectorAll("button")].find(button => /Update/.test(button.textContent))?.click();
        for (const entry of lab.querySelectorAll(".lab-entry")) entry.click(), look();
        return [...new Set(faults)];
    }}""")
    assert faults == []


@pytest.mark.parametrize("width", [358, 688])
@pytest.mark.parametrize(("name", "button"), [("perceptron", "Step"), ("backprop", "Next")])
def test_a_longer_sentence_moves_nothing_below_it(alone, name, button, width):
    hand, heights = alone(name, viewport={"width": width, "height": 900}), set()
    if name == "perceptron":
        hand.choose("Function", "XOR")
        hand.drag("Rotate the line", 3, 0)
    else:
        hand.press("Update with")
    for _ in range(20):
        heights.add(round(hand.status.bounding_box()["height"]))
        hand.lab.get_by_role("button", name=button).dispatch_event("click")
    assert len(heights) == 1


def test_the_perceptron_says_which_numbers_are_before_an_update_and_which_after(alone):
    hand = alone("perceptron")
    hand.press("Start from zero")
    hand.press("Step")
    expect(hand.lab).not_to_contain_text("after the update")
    hand.press("Step")
    hand.says("Before the update, z = 0 and ŷ = 0, but y = 1. Add (0, 1) to w and 1 to b. After it, z = 2.")
    expect(hand.lab).to_contain_text("Predictions after the update")
    expect(hand.lab.locator(".current td")).to_have_text(["0", "1", "1", "2", "1", "correct"])


@pytest.mark.parametrize(
    ("function", "targets"), [("AND", [0, 0, 0, 1]), ("OR", [0, 1, 1, 1]), ("XOR", [0, 1, 1, 0])], ids=str
)
def test_the_perceptron_starts_from_exactly_the_readers_line(alone, function, targets):
    hand, inputs = alone("perceptron"), np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
    hand.choose("Function", function)
    for tenths in np.random.default_rng(0).integers(-30, 31, (2, 3)):
        for name, value in zip(["w1", "w2", "b"], tenths / 10):
            hand.set(name, value)
        for x, y in 2 * list(zip(inputs, targets)):
            tenths += 10 * (y - int(tenths @ x > 0)) * x
            hand.lab.get_by_role("button", name="Step").dispatch_event("click")
            assert hand.values() == (tenths / 10).tolist()


def test_a_weight_past_the_end_of_its_slider_stays_when_something_else_moves(alone):
    hand = alone("perceptron")
    for name, value in [("w1", 3), ("w2", 3), ("b", -3)]:
        hand.set(name, value)
    hand.press("Step", 2)
    assert hand.values() == [3, 4, -2]
    expect(hand.lab.get_by_role("slider", name="w2")).to_have_value("4")
    hand.set("b", -1)
    assert hand.values() == [3, 4, -1]
    hand.drag("Shift the line", 12, -12)
    *weights, bias = hand.values()
    assert weights == [3, 4] and bias < -4


def test_the_temperature_never_reaches_zero(alone):
    hand = alone("names", Keyboard)
    for _ in range(2):
        hand.slide("Temperature", "Home")
        assert hand.values() == [0.1]


def test_shifting_a_hidden_unit_changes_only_its_bias(alone):
    hand = alone("hidden")
    hand.set("w (1)11", 4)
    before = hand.values()
    hand.drag("Shift hidden unit 1", 22, 0)
    changes = np.subtract(hand.values(), before)
    assert changes[2] < -4 and np.count_nonzero(changes) == 1


@pytest.mark.parametrize("network", ["Reset", "Step network", "Tanh network"])
def test_the_output_units_line_stays_in_view_with_any_activation_function(alone, network):
    hand = alone("hidden")
    plot = hand.lab.get_by_role("img", name="The hidden space")
    for bias in (None, -4, 4):
        hand.press(network)
        if bias:
            hand.set("b (2)1", bias)
        parameters = hand.values()
        for activation in ("none", "step", "sigmoid", "tanh", "ReLU", "ELU"):
            hand.choose("Activation", activation)
            path = plot.locator(".lab-line.ink").first.get_attribute("d")
            line = np.linspace(*np.array(re.findall(r"-?[\d.]+", path), float).reshape(2, 2), 2000)
            size = plot.bounding_box()["width"]
            assert ((line > 0.08 * size) & (line < 0.92 * size)).all(axis=1).any(), (bias, activation)
            expect(hand.lab.get_by_label("Rotate the output unit")).to_be_visible()
            assert hand.values() == parameters


@pytest.mark.parametrize(
    ("name", "weight", "other", "bias", "line"),
    [("perceptron", "w1", "w2", "b", "the line"), ("hidden", "w (2)11", "w (2)12", "b (2)1", "the output unit")],
)
def test_a_line_that_is_too_far_away_is_reported_and_can_be_dragged_back(alone, name, weight, other, bias, line):
    hand = alone(name)
    for slider, value in [(weight, 0), (other, 0), (bias, 3)]:
        hand.set(slider, value)
    expect(hand.lab).to_contain_text("Both weights are 0")
    hand.set(weight, 0.1)
    expect(hand.lab).to_contain_text("The line is outside the plot")
    hand.drag(f"Shift {line}", 10, 0)
    expect(hand.lab).not_to_contain_text("The line is outside the plot")


def test_the_playgrounds_loss_axis_holds_the_highest_jump(alone):
    hand = alone("playground")
    for group, option in [("Data", "spirals"), ("Hidden units", "16"), ("Activation", "ReLU"), ("Learning rate", "1")]:
        hand.choose(group, option)
    for curve in hand.lab.get_by_role("img", name="loss by epoch").locator(".faint").all():
        assert 0 <= curve.evaluate("curve => curve.getBBox().y") < 50


def test_the_race_names_every_loss_that_its_table_shows_as_lowest(alone):
    hand = alone("race")
    hand.choose("Compare", "schedules")
    hand.choose("Optimizer", "SGD")
    hand.set("Update", 40)  # before the first cut of the step schedule
    hand.says("constant and step decay have the lowest loss")


def test_the_command_writes_the_data_and_the_still_and_renews_the_notebook(chromium, monkeypatch, tmp_path):
    files = shutil.copytree(showing.FILES, tmp_path / "labs")
    (tmp_path / "chapters").mkdir()
    notebook = Path(shutil.copy(next(ROOT.glob("chapters/02_*.ipynb")), tmp_path / "chapters"))
    expected, old = ((files / name).read_bytes() for name in ("data/hidden.js", "stills/hidden.png"))
    (files / "data/hidden.js").unlink()
    (files / "lab.css").write_text((files / "lab.css").read_text("utf-8") + ".lab-live { gap: 30px }", "utf-8")
    monkeypatch.setattr(showing, "FILES", files)
    monkeypatch.setattr(browser, "launch", lambda: nullcontext(chromium))  # Playwright cannot be started twice

    assert command.main(["hidden"], tmp_path) == 0
    assert (files / "data/hidden.js").read_bytes() == expected and (files / "stills/hidden.png").read_bytes() != old
    outputs = [output for cell in chapters.code_cells(chapters.read(notebook)) for output in cell.outputs]
    assert showing.still("hidden") in [(output.get("data"), output.get("metadata")) for output in outputs]


def test_a_live_lab_in_a_notebook_works_and_fits_its_frame(open_lab, monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr(showing, "display", lambda data, **options: shown.append(data))
    show_lab("backprop", live=True)
    (tmp_path / "output.html").write_text(f'<meta charset="utf-8">{shown[0]["text/html"]}', "utf-8")
    page = open_lab(tmp_path / "output.html", viewport=browser.PHONE).page
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Next").click()
    expect(frame.get_by_role("status")).to_contain_text("= σ(0)")
    heights = [part.bounding_box()["height"] for part in (page.locator("iframe"), frame.locator(".lab"))]
    assert 0 <= heights[0] - heights[1] < 5


def test_small_digits_in_a_corner_are_read_only_when_centred_and_scaled(alone):
    hand, right = alone("digits"), []
    for digit in range(10):
        hand.press("Clear")
        hand.draw([line + 3 for line in strokes(HANDWRITING["UPRIGHT"][digit], scale=0.5)])
        hand.choose("Preprocessing", "left as drawn")
        right.append(prediction(hand) == digit)
        hand.choose("Preprocessing", "centred and scaled")
        assert prediction(hand) == digit
    assert sum(right) <= 3


@pytest.mark.parametrize(("drawings", "digit", "mistakes"), [("FLAGGED_ONES", 1, 2), ("SEVENS", 7, 0)])
def test_a_one_with_a_flag_is_told_from_a_seven(alone, drawings, digit, mistakes):
    hand, wrong = alone("digits"), {}
    for drawing in HANDWRITING[drawings]:
        hand.lab.locator(".lab-pad").press("Delete")
        hand.draw(strokes(drawing))
        if (predicted := prediction(hand)) != digit:
            wrong[drawing] = predicted
    assert len(wrong) <= mistakes, wrong


@pytest.mark.parametrize(
    ("letter", "digit"), [("70,22 50,15 32,28 50,48 68,68 50,85 28,78", 5), ("28,18 72,18 28,82 72,82", 2)], ids="SZ"
)
def test_a_letter_is_confidently_read_as_a_digit(alone, letter, digit):
    hand = alone("digits")
    hand.draw(strokes(letter))
    assert prediction(hand) == digit and hand.number("probability") > 0.8


def test_a_drawing_is_prepared_as_mnist_was_and_read_as_torch_reads_it(alone):
    hand = alone("digits")
    hand.draw([line + [40, 5] for line in strokes(HANDWRITING["CONTINENTAL"][4], scale=0.6)])
    prediction(hand)
    pixels = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 28, 28).data].filter((_, i) => i % 4 === 3)"
    image = np.reshape(hand.lab.get_by_label("The network's input").evaluate(pixels), (28, 28)) / 255
    centre = [image.sum(axis) @ np.arange(28) / image.sum() for axis in (0, 1)]
    assert centre == pytest.approx([14, 14], abs=0.1)
    assert (image.max(axis=1) > 0.5).sum() in (19, 20, 21)

    model = mlp([784, 512, 256, 10])
    layers = packing.loads((showing.FILES / "data/digits.js").read_text("utf-8"))["layers"]
    parts = [part for one in layers for part in (one["steps"] * one["scale"][:, None].astype(float), one["bias"])]
    nn.utils.vector_to_parameters(torch.tensor(np.concatenate([part.ravel() for part in parts])), model.parameters())
    x = torch.tensor(image.ravel())
    shown = hand.lab.locator("[data-probability]").evaluate_all("bars => bars.map(bar => +bar.dataset.probability)")
    assert shown == pytest.approx(model(x).softmax(0).tolist(), abs=1e-6)
    for depth, units in [(2, 512), (4, 256)]:
        expect(hand.lab).to_contain_text(f"{model[:depth](x).count_nonzero()} of {units} active")


@pytest.fixture(scope="module")
def language_model():
    """The probability of every next token, from the chapter's own model with the lab's weights."""
    lesson = names_data.chapter()
    model = names_data.unpacked(packing.loads((showing.FILES / "data/names.js").read_text("utf-8")))

    def probabilities(country, start, temperature):
        x, countries, _ = lesson.make_examples([(country, start)])
        return dict(zip(lesson.vocab, (model(x, countries)[-1] / temperature).softmax(0).tolist()))

    return probabilities


def test_the_next_tokens_probabilities_are_torchs(alone, language_model):
    hand, rng = alone("names"), np.random.default_rng(0)
    for country, name in [("Italy", ""), *names_data.chapter().valid_places[:15]]:
        start, temperature = name[: rng.integers(len(name) + 1)], rng.integers(1, 21) / 10
        hand.select("Country", country)
        hand.enter(start)
        hand.set("Temperature", temperature)
        p = language_model(country, start, temperature)
        best = sorted(p, key=p.get, reverse=True)[:8]
        assert list(next_tokens(hand)) == best
        assert next_tokens(hand) == pytest.approx({token: p[token] for token in best}, abs=1e-6)
        rest = hand.lab.locator(".lab-bars .grey .lab-bar").evaluate("bar => +bar.style.getPropertyValue('--share')")
        assert rest == pytest.approx(1 - sum(p[token] for token in best), abs=1e-6)


def test_names_are_sampled_with_torchs_probabilities_and_copies_are_marked(alone, language_model):
    hand, drawn, marked = alone("names"), [], []
    hand.select("Country", "Germany")
    hand.enter("neu")
    hand.set("Temperature", 0.7)
    for _ in range(30):
        hand.lab.get_by_role("button", name="New names").dispatch_event("click")
        drawn += samples(hand)
        marked += samples(hand, ".copy")
    training = {name for _, name in names_data.chapter().train_places}
    assert marked and marked == [name for name in drawn if name in training]

    # At each position, a token's count must be near the sum of its probabilities.
    for position in (3, 4, 7):
        reached = [name + "." for name in drawn if len(name) >= position]
        tables = [language_model("Germany", name[:position], 0.7) for name in reached]
        for token in tables[0]:
            p = np.array([table[token] for table in tables])
            count = sum(name[position] == token for name in reached)
            assert abs(count - p.sum()) <= 4 * np.sqrt(p @ (1 - p)) + 1, (position, token)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("<b>x</b>", "“<” is not in the model's vocabulary. Use a to z,"),
        ("a$b$", "“$” is not in"),
        ("北京", "“北” is not in"),
        ("rom😀", "“😀” is not in"),
        ("san\u00a0", "The character U+00A0 is not in"),
        ("st. ives", "The full stop marks the end of a name"),
    ],
)
def test_a_character_outside_the_vocabulary_is_named_and_stays_text(alone, typed, message):
    hand = alone("names")
    fresh, box = hand.snapshot(), hand.lab.get_by_role("textbox")
    box.fill(typed)
    hand.set("Temperature", 0.5)
    hand.says(message)
    expect(hand.status.locator("*")).to_have_count(0)
    expect(box).to_have_attribute("aria-invalid", "true")
    expect(box).to_have_value(typed)
    expect(hand.lab.locator(".lab-bars")).to_be_hidden()
    hand.set("Temperature", 1)
    box.clear()
    assert hand.snapshot() == fresh


@pytest.mark.parametrize(("typed", "read"), [("İZM", "izm"), ("Mu\u0308n", "mün"), ("L’A", "l'a")])
def test_a_start_is_spelled_as_the_dataset_is(alone, typed, read):
    hand = alone("names")
    hand.lab.get_by_role("textbox").fill(typed)
    assert {name[:3] for name in samples(hand)} == {read}


@pytest.mark.parametrize("start", ["saint-germain-en-laye-su", 24 * "w", 24 * "m"])
def test_the_longest_names_stay_on_their_signs(alone, start):
    hand = alone("names", viewport={"width": 328, "height": 900})
    hand.set("Temperature", 2)
    hand.enter(start + "more")
    hand.lab.locator(".lab-bars button").first.dispatch_event("click")
    expect(hand.lab.get_by_role("textbox")).to_have_value(start)
    fits = "signs => signs.every(sign => sign.firstChild.offsetWidth <= sign.clientWidth)"
    assert hand.lab.locator(".lab-signs li").evaluate_all(fits)
    assert all(len(name) < 30 or name[30:] == "…" for name in samples(hand))


def test_the_forward_pass_is_torchs(alone):
    page = alone("hidden").page
    x = 3 * torch.randn(20, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for name, activation in TORCH.items():
        model = mlp([2, 7, 5, 3], activation=activation, seed=0).double()
        layers = [{"weight": layer.weight.tolist(), "bias": layer.bias.tolist()} for layer in model[::2]]
        forward = "([layers, name, rows]) => rows.map(x => Lab.forward(layers, name, x).at(-1))"
        outputs = torch.tensor(page.evaluate(forward, [layers, name, x.tolist()]), dtype=torch.float64)
        torch.testing.assert_close(outputs, model(x), rtol=0, atol=1e-12)


def test_every_float16_reaches_the_page_unchanged(alone):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(2, 4, -1)
    page = alone("hidden").page
    page.add_script_tag(content=packing.dumps("trial", {"halves": halves}))
    text = page.evaluate("Lab.data.trial.halves[1][3].join() + ',' + Lab.data.trial.halves.flat().join()")
    assert np.array_equal(np.array(text.split(","), float), np.concatenate([halves[1, 3], halves.ravel()]))


def test_the_playgrounds_boundary_is_where_torchs_logits_are_equal(alone):
    hand = alone("playground")
    data = packing.loads((showing.FILES / "data/playground.js").read_text("utf-8"))
    hand.choose("Activation", "tanh")
    model = mlp([2, 5, 2], activation=nn.Tanh)
    weights = data["sets"]["rings"]["runs"]["5,tanh"]["weights"][data["rates"].index(0.01), -1]
    nn.utils.vector_to_parameters(torch.tensor(weights.astype(float)), model.parameters())

    plot = hand.lab.get_by_role("img", name="decision boundary")
    left, top, width, height = map(float, plot.get_attribute("viewBox").split())
    pixels = np.array(re.findall(r"[\d.]+", plot.locator(".lab-line").get_attribute("d")), float).reshape(-1, 2)
    points = torch.tensor((pixels - [left, top]) / [width, height] * [12, -12] + [-6, 6])
    assert len(points) > 100 and (model(points).softmax(1) - 0.5).abs().max() < 0.02


def test_every_equation_of_backpropagation_gives_the_number_beside_it(alone):
    hand = alone("backprop")
    hand.press("Update with", 2)  # the chapter's round numbers could hide a wrong formula
    sides = hand.lab.evaluate("""lab => [...lab.querySelectorAll(".lab-entry")].map(entry => {
        entry.click();
        return [3, 5].map(i => lab.querySelector(".lab-equation").children[i].textContent.slice(3));
    })""")
    python = str.maketrans({"−": "-", "·": "*", "½": "0.5 *"})
    assert len(sides) == 20
    for working, result in sides:
        value = eval(working.translate(python).replace(")2", ")**2"), {"σ": lambda z: 1 / (1 + np.exp(-z))})
        assert value == pytest.approx(float(result.translate(python)), abs=5e-4), working
