"""Building the book in the language that the configuration names, and linking each page to its other languages."""

import functools
import json
import re
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.transforms import SphinxTransform

from tools import rules
from tools.translation.edition import Edition, editions
from tools.translation.typography import HAN

_editions = functools.cache(editions)


def setup(app: Sphinx) -> None:
    app.connect("config-inited", configure, priority=100)
    app.connect("builder-inited", add_phrases)
    app.connect("source-read", translate, priority=100)  # before the other changes to a page
    app.add_transform(EnglishAnchors)
    app.connect("doctree-read", widen_chinese_cells)
    app.connect("html-page-context", add_switch)


def edition(build: Sphinx | BuildEnvironment) -> Edition:
    language = build.config.language.partition("_")[0]
    return next(each for each in _editions(Path(build.srcdir)) if each.language == language)


def configure(app: Sphinx, config: Config) -> None:
    config.templates_path = [*config.templates_path, str(Path(__file__).with_name("templates"))]
    config.html_theme_options["article_header_end"] = ["languages.html", "article-header-buttons.html"]


def add_phrases(app: Sphinx) -> None:
    """Give the page's scripts their translations."""
    Path(app.outdir, "_static").mkdir(parents=True, exist_ok=True)
    script = f"globalThis.TRANSLATED = {json.dumps(edition(app).phrases)};\n"
    Path(app.outdir, "_static/translated.js").write_text(script, "utf-8")
    app.add_js_file("translated.js")


def translate(app: Sphinx, docname: str, source: list[str]) -> None:
    book, page = edition(app), Path(app.env.doc2path(docname, base=False)).as_posix()
    if page.endswith(".ipynb"):
        notebook = nbformat.reads(source[0], as_version=4)
        english, source[0] = rules.prose(notebook), json.dumps(book.notebook(page, notebook))
    else:
        english, source[0] = source[0], book.markdown(page, source[0])
    app.env.temp_data["english_headings"] = {book.heading(page, text): text for _, text in rules.headings(english)}


class EnglishAnchors(SphinxTransform):
    """Give each section the id that it has in English, so that an address names it in every language."""

    default_priority = 100  # before any link is resolved

    def apply(self, **_: Any) -> None:
        english, slugs = self.env.temp_data.get("english_headings", {}), getattr(self.document, "myst_slugs", {})
        for slug, (line, old, heading) in slugs.items():
            heading_in_english = english.get(re.sub(r"^\d+\. ", "", heading), heading)  # without a chapter's number
            new = nodes.make_id(heading_in_english)
            if new and new not in self.document.ids:
                section = self.document.ids[new] = self.document.ids[old]
                section["ids"], slugs[slug] = [new], (line, new, heading)


def widen_chinese_cells(app: Sphinx, doctree: nodes.document) -> None:
    """Chinese can break after any character, so a table on a phone would squeeze it into a column of one."""
    for cell in doctree.findall(nodes.entry):
        if len(re.findall(f"[{HAN}]", cell.astext())) >= 3:
            cell["classes"].append("chinese-cell")


def add_switch(app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    book = edition(app)
    top = "../" * (book.folder + pagename).count("/")
    context["other_languages"] = [
        {"code": other.language, "name": other.say("English"), "address": f"{top}{other.folder}{pagename}.html"}
        for other in _editions(Path(app.srcdir))
        if other is not book
    ]
