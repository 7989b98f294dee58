"""The labs can be translated, and work in Chinese. A text that has no translation yet fails nothing here."""

import json
import re
import tomllib
from html import unescape

import pytest

from mlpcourse import show_lab
from mlpcourse.teaching.labs import LABS, showing
from tools import ROOT, browser

SCRIPTS = "\n".join(path.read_text("utf-8") for path in sorted(showing.FILES.glob("*.js")))
LITERAL = r'"(?:[^"\\]|\\.)*"'
ENGLISH = {json.loads(literal) for literal in re.findall(rf"\bsay\(\s*({LITERAL})", SCRIPTS)}
CHINESE = tomllib.loads((ROOT / "translations/zh/labs.toml").read_text("utf-8"))
SAME_IN_ANY_LANGUAGE = {"sigmoid", "tanh", "ReLU", "ELU", "SGD", "RMSprop", "Adadelta", "Adam", "ln"}

# Operates every control. Returns each text that was shown or spoken, and each that stuck out of its box.
PLAY = """async lab => {
    const texts = new Set(), tooWide = new Set(), range = new Range(), all = kind => [...lab.querySelectorAll(kind)];
    const spoken = ["aria-label", "aria-valuetext", "aria-description", "title", "placeholder", "alt"];
    function look() {
        for (const part of all(":not(.lab-maths, .lab-maths *, .lab-signs span)")) {
            for (const name of spoken) texts.add(part.getAttribute(name) ?? "");
            for (const text of [...part.childNodes].filter(node => node instanceof Text)) {
                texts.add(text.data);
                range.selectNode(text);
                const room = part.closest("td, th, button, .lab-status, .lab-live").getBoundingClientRect();
                const outside = box => box.left < room.left - 1 || box.right > room.right + 1;
                if ([...range.getClientRects()].some(outside)) tooWide.add(text.data);
            }
        }
        texts.add(lab.querySelector(".lab-status").textContent);
    }
    function set(input, value) {
        input.value = value;
        for (const type of ["input", "change"]) input.dispatchEvent(new Event(type));
        look();
    }
    async function press(control) {
        control.click();
        if (lab.querySelector(".lab-pad")) await new Promise(requestAnimationFrame);  // it draws a frame later
        look();
    }
    look();
    for (const radio of all("[type=radio]")) await press(radio);
    for (const button of all("button")) await press(button);
    for (const button of all(".lab-player")) await press(button);
    for (const slider of all("[type=range]"))
        for (const value of [slider.max, 1.5, 1, slider.min, 0]) set(slider, value);
    if (lab.querySelector(".lab-epochs"))  // the perceptron's rule, to its end on each function
        for (const radio of all("[type=radio]")) {
            radio.click();
            for (let step = 0; step < 28; step++) await press(lab.querySelector(".primary"));
        }
    for (const menu of all("select")) for (const option of menu.options) set(menu, option.value);
    for (const box of all("[type=text]")) for (const text of ["san", "london", ".", "北", "\\u2003"]) set(box, text);
    return [[...texts], [...tooWide]];
}"""


@pytest.fixture
def play(chromium, tmp_path):
    def play_on_a_phone(html):
        (tmp_path / "lab.html").write_text(html, "utf-8")
        with chromium.new_context(viewport=browser.PHONE) as context:
            page = context.new_page()
            faults = browser.load(page, tmp_path / "lab.html")
            texts, too_wide = page.locator(".lab-live").evaluate(PLAY)
            if page.evaluate("document.documentElement.scrollWidth") > browser.PHONE["width"]:
                too_wide.append("the page")
        assert faults == []
        assert [text for text in texts if re.search(r"[{}]|\*\*", text)] == [], "a place or a mark was left in"
        return texts, too_wide

    return play_on_a_phone


def test_say_is_given_only_literals():
    assert re.findall(rf"(?<!function )\bsay\((?!\s*{LITERAL}\s*[,)]).*", SCRIPTS) == []


def test_the_style_sheet_adds_no_words():
    assert set(re.findall(r"(?<![-\w])content: *(.*);", (showing.FILES / "lab.css").read_text("utf-8"))) <= {'""'}


@pytest.mark.parametrize("name", LABS)
def test_every_word_passes_through_say(play, name):
    # In this made-up language, a sign stands for each word. So any word on the page has come some other way.
    table = {text: re.sub(r"(\{\w+\}|\$.*?\$)|[A-Za-z]+", lambda match: match[1] or "¤", text) for text in ENGLISH}
    texts, _ = play(showing.page(name).replace("<body>", f"<body><script>TRANSLATED = {json.dumps(table)}</script>"))
    assert any("¤" in text for text in texts)
    assert set(re.findall(r"[A-Za-z]{2,}", " ".join(texts))) - SAME_IN_ANY_LANGUAGE == set()


@pytest.mark.parametrize("name", LABS)
def test_in_chinese_a_lab_fits_a_phone_and_has_no_stray_space(play, name):
    texts, too_wide = play(showing.page(name, "zh"))
    assert [text for text in texts if CHINESE.get(text, text) != text] == [], "a translation was not used"
    assert too_wide == []
    assert [text for text in texts if re.search(r"[，。：]\s|[一-鿿]\s+[一-鿿]", text)] == []


def test_a_text_without_a_translation_is_shown_in_english(chromium):
    with chromium.new_context() as context:
        page = context.new_page()
        page.set_content(showing.page("hidden", "zh"))
        assert page.evaluate("Lab.say('A new text, {n} of {m}.', { n: 0, m: '$&{n}' })") == "A new text, 0 of $&{n}."


def test_show_lab_takes_a_language(monkeypatch):
    shown = []
    monkeypatch.setattr(showing, "display", lambda data, **options: shown.append(unescape(data["text/html"])))
    show_lab("hidden", live=True, language="zh")
    show_lab("hidden", live=True)
    assert '<html lang="zh-CN">' in shown[0] and json.dumps(CHINESE) in shown[0]
    assert '<html lang="en">' in shown[1] and json.dumps(CHINESE) not in shown[1]
    with pytest.raises(ValueError, match="no language 'cn'. The languages are: en, zh"):
        show_lab("hidden", language="cn")
