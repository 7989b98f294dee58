"""Turning a chapter that was written for Jupyter into a page. The notebook on disk is not altered."""

import json
import re
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from course.languages import edition
from tools.translation.edition import Edition

_EXERCISE = re.compile(r"exercise-\d+-\d+-.*-(warm-up|core|challenge)")  # a section's id, in any language


def setup(app: Sphinx) -> None:
    app.connect("source-read", prepare_chapter)
    app.connect("doctree-read", describe_figures)
    app.connect("doctree-read", mark_prose)
    app.connect("doctree-read", keep_punctuation_with_maths)


def prepare_chapter(app: Sphinx, docname: str, source: list[str]) -> None:
    chapter = re.fullmatch(r"chapters/(\d+)_.*", docname)
    if not chapter:
        return
    notebook = json.loads(source[0])
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
        if cell["metadata"].pop("slides", None):  # the tag would become a class of the page
            cell["metadata"]["tags"] = [tag for tag in cell["metadata"].get("tags", []) if tag != "slide"]
        if cell["cell_type"] == "code":
            _prepare_code(cell, edition(app))
    first = notebook["cells"][0]
    first["source"] = re.sub(r"\A# ", f"# {int(chapter[1])}. ", first["source"])
    source[0] = json.dumps(notebook)


def _prepare_code(cell: dict[str, Any], book: Edition) -> None:
    metadata = cell["metadata"]
    tags = metadata.setdefault("tags", [])
    if "setup" in tags or "claims" in tags:
        tags.append("remove-cell")  # nothing runs on a page, so nothing is installed or tested
    cell["source"] = re.sub(r"\A# @title .*\n+", "", cell["source"])  # Colab's label for a collapsed cell
    if "solution" in tags:
        show, hide = book.say("Show the solution's code"), book.say("Hide the solution's code")
    elif "hide-output" in tags:
        show, hide = book.say("Show the output"), book.say("Hide the output")
    else:
        show, hide = book.say("Show the code"), book.say("Hide the code")
    metadata["mystnb"] = {"code_prompt_show": show, "code_prompt_hide": hide}
    figures = [output for output in cell["outputs"] if "image/png" in output.get("data", {})]
    metadata["alts"] = [figure["metadata"].get("image/png", {}).get("alt", "") for figure in figures]


def describe_figures(app: Sphinx, doctree: nodes.document) -> None:
    """Give each figure the alt text that `plots.show` stored, which MyST-NB does not read."""
    for cell in doctree.findall(lambda node: isinstance(node, nodes.container) and "cell_metadata" in node):
        images = [image for image in cell.findall(nodes.image) if image.parent.get("mime_type") == "image/png"]
        for image, alt in zip(images, cell["cell_metadata"].get("alts", [])):
            image["alt"] = alt


def mark_prose(app: Sphinx, doctree: nodes.document) -> None:
    """Give classes to exercises and to requests for a prediction, which plain Markdown cannot do."""
    for section in doctree.findall(nodes.section):
        if exercise := _EXERCISE.fullmatch(section["ids"][0]):
            section["classes"] += ["exercise", f"exercise-{exercise[1]}"]
    for paragraph in doctree.findall(nodes.paragraph):
        if paragraph.astext().startswith(("Predict.", edition(app).say("Predict."))):
            paragraph["classes"].append("predict")


def keep_punctuation_with_maths(app: Sphinx, doctree: nodes.document) -> None:
    """A browser would break the line between a formula and its full stop or its bracket."""
    for maths in list(doctree.findall(nodes.math)):
        parent, group = maths.parent, nodes.inline(classes=["unbroken"])
        place = parent.index(maths)
        before, after = _take(parent, place - 1, r"[(（“]+\Z"), _take(parent, place + 1, r"\A[.,;:?)，。；：？、）”]+")
        parent[place] = group
        group.extend([nodes.Text(before), maths, nodes.Text(after)])


def _take(parent: nodes.Element, place: int, pattern: str) -> str:
    """Remove what matches from the text at `place`, and return it."""
    if (
        0 <= place < len(parent)
        and isinstance(text := parent[place], nodes.Text)
        and (found := re.search(pattern, text))
    ):
        parent[place] = nodes.Text(re.sub(pattern, "", text))
        return found[0]
    return ""
