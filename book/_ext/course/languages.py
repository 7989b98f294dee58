"""Building the book in the language that the configuration names, and linking each page to its other languages."""

import functools
import json
import re
from html import unescape
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.transforms import SphinxTransform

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
        source[0] = json.dumps(book.notebook(page, nbformat.reads(source[0], as_version=4)))
    else:
        source[0] = book.markdown(page, source[0])


class EnglishAnchors(SphinxTransform):
    """A translated heading ends with its English anchor. Make that name the section, as it does in English."""

    default_priority = 100  # before any link is resolved

    def apply(self, **_: Any) -> None:
        slugs, sections = getattr(self.document, "myst_slugs", {}), {}
        for section in self.document.findall(nodes.section):
            title = section[0]
            if len(title) > 2 and (tag := re.fullmatch('<a id="(.*)">', title[-2].astext())):
                del title[-2:], slugs[section["slug"]], self.document.ids[section["ids"].pop()]
                sections[unescape(tag[1])] = section
        for anchor, section in sections.items():
            section["names"] = [anchor]
            slugs[anchor] = section.line, self.document.set_id(section), section[0].astext()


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
