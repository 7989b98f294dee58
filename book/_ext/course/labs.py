"""Where a chapter shows a lab's still picture, its page gets the live lab. The picture stays, for paper."""

import json
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from course.languages import edition
from mlpcourse.teaching.labs.showing import scripts
from tools.translation import files


def setup(app: Sphinx) -> None:
    app.connect("source-read", find_labs)
    app.connect("doctree-read", make_room)
    app.connect("html-page-context", add_scripts)


def find_labs(app: Sphinx, docname: str, source: list[str]) -> None:
    """Mark the cells that called `show_lab`, and drop their code, which only a notebook needs."""
    if not docname.startswith("chapters/"):
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        for output in cell.get("outputs", []):
            if name := output.get("metadata", {}).get("lab"):
                cell["metadata"] |= {"lab": name, "tags": ["remove-input"]}
    source[0] = json.dumps(notebook)


def make_room(app: Sphinx, doctree: nodes.document) -> None:
    """Put each lab's cell in the element that lab.js looks for."""
    book = edition(app)
    caption = book.say("A still picture of the lab, which you can use in the HTML book.")
    for cell in list(doctree.findall(nodes.container)):
        if name := cell.get("cell_metadata", {}).get("lab"):
            place = cell.parent.index(cell)
            cell.parent.insert(place + 1, nodes.raw("", f'<p class="lab-aside">{caption}</p></div>', format="html"))
            cell.parent.insert(place, nodes.raw("", f'<div class="lab" data-lab="{name}">', format="html"))
            phrases = files.said(Path(app.srcdir, "book/_static/labs", script) for script in scripts(name))
            if book.is_translation and not book.phrases.keys() >= set(phrases):
                note = book.say("Some of this lab's text is in English, because it has no current translation.")
                cell.parent.insert(place, nodes.raw("", f'<p class="origin"><small>{note}</small></p>', format="html"))
            doctree.setdefault("labs", []).append(name)


def add_scripts(app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    names = doctree.get("labs", []) if doctree else []
    if names:
        app.add_css_file("labs/lab.css")
    for script in dict.fromkeys(script for name in names for script in scripts(name)):
        app.add_js_file(f"labs/{script}", loading_method="defer")
