"""A lab in a notebook: as a still picture, or live in a frame."""

import base64
import json
import tomllib
from html import escape
from pathlib import Path
from typing import Any

from IPython.display import display
from PIL import Image

from mlpcourse.teaching.labs import LABS

_HERE = Path(__file__).parent
_IN_WHEEL = (_HERE / "files").is_dir()  # or else in a checkout
FILES = _HERE / "files" if _IN_WHEEL else _HERE.parents[2] / "book/_static/labs"
_TRANSLATIONS = (_HERE if _IN_WHEEL else _HERE.parents[2]) / "translations"
_LANGUAGES = {"en": "en", "zh": "zh-CN"}  # and their names in HTML
STILL_SCALE = 1.6  # a still is drawn finer than it is shown, as the figures are

_FIT_IN = """
if (matchMedia("(prefers-color-scheme: dark)").matches) document.documentElement.dataset.theme = "dark";
new ResizeObserver(() => {
  if (window.frameElement) frameElement.style.height = `${Math.ceil(document.body.offsetHeight) + 2}px`;
}).observe(document.body);
"""


def show_lab(name: str, *, live: bool = False, language: str = "en") -> None:
    """Show a still picture of one of the book's labs, or with `live` the lab itself.

    The names are "perceptron", "hidden", "backprop", "playground", "digits", "race" and "names". A live lab needs no
    kernel once it is shown, and adds up to 1 MB to the saved notebook. Its `language` is "en" for English or "zh" for
    Simplified Chinese. The still picture is always in English.
    """
    if name not in LABS:
        raise ValueError(f"There is no lab {name!r}. The labs are: {', '.join(LABS)}.")
    if language not in _LANGUAGES:
        raise ValueError(f"The labs have no language {language!r}. The languages are: {', '.join(_LANGUAGES)}.")
    data, metadata = still(name)
    if live:
        data, metadata = {"text/html": _frame(name, language, data["image/png"]), "text/plain": data["text/plain"]}, {}
    display(data, metadata=metadata, raw=True)


def _frame(name: str, language: str, picture: str) -> str:
    """The live lab, followed by a hidden picture of it.

    When Jupyter opens a notebook that it does not trust, it removes the frame and the style, and so shows the picture.
    """
    style = "width: 100%; max-width: 760px; height: 820px; border: 0"
    return f"""<style>.mlpcourse-lab + div {{ display: none }}</style>
<iframe class="mlpcourse-lab" title="Lab: {name}" style="{style}" srcdoc="{escape(page(name, language))}"></iframe>
<div><p>This is a still picture of the lab. Run this cell again to play it.</p>
<img alt="{escape(LABS[name])}" width="700" src="data:image/png;base64,{picture}"></div>"""


def still(name: str) -> tuple[dict[str, str], dict[str, Any]]:
    """A lab's picture, as the data and the metadata of a notebook output."""
    path = FILES / "stills" / f"{name}.png"
    with Image.open(path) as image:
        width = round(image.width / STILL_SCALE)
    data = {"image/png": base64.b64encode(path.read_bytes()).decode(), "text/plain": f"<Lab: {name}>"}
    return data, {"lab": name, "image/png": {"alt": LABS[name], "width": width}}


def scripts(name: str) -> list[str]:
    """The scripts that a lab needs, in order."""
    return ["lab.js", f"data/{name}.js", f"{name}.js"]


def page(name: str, language: str = "en") -> str:
    """A web page that holds one lab and needs no other file."""
    code = "".join(f"<script>{(FILES / script).read_text('utf-8')}</script>" for script in scripts(name))
    if language != "en":
        table = tomllib.loads((_TRANSLATIONS / language / "labs.toml").read_text("utf-8-sig"))
        code = f"<script>globalThis.TRANSLATED = {json.dumps(table)}</script>{code}"
    return f"""<!DOCTYPE html><html lang="{_LANGUAGES[language]}"><head><meta charset="utf-8"><title>Lab: {name}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<style>{(FILES / "lab.css").read_text("utf-8")}
body, body .lab {{ margin: 0; font-family: system-ui, sans-serif; }}</style></head>
<body><div class="lab" data-lab="{name}"></div>{code}<script>{_FIT_IN}</script></body></html>"""
