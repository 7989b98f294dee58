"""The table of terms, library names and exercises from which the search page offers the section that teaches each.

Sphinx's own search ranks whole pages by their words, and cannot tell teaching from a mention.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from course.languages import edition
from tools.translation.edition import Edition

_GLOSSARY, _NAMES = "book/glossary", "book/library_names"
_LIBRARY_NAME = re.compile(r"\b(?:torch|nn|F|optim|torchvision|transforms)(?:\.\w+)+|^[A-Z][a-z]+[A-Z]\w*")

Entry = tuple[list[str], str]  # the names of one thing, and the address of its section


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", anchor_terms)
    app.connect("html-page-context", add_table)


def anchor_terms(app: Sphinx, doctree: nodes.document) -> None:
    if app.env.docname == _GLOSSARY:
        for entry in doctree.findall(nodes.paragraph):
            if term := entry.next_node(nodes.strong):
                entry["ids"].append(nodes.make_id(f"term {term.astext()}"))


def add_table(app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    if pagename != "search":
        return
    pages = {name: app.env.get_doctree(name) for name in sorted(app.env.found_docs) if name.startswith("chapters/")}
    titles = {
        address(name, section): f"{app.env.titles[name].astext()} > {section[0].astext()}"
        for name, page in pages.items()
        for section in page.findall(nodes.section)
    }
    entries = [*listed(app, _GLOSSARY), *listed(app, _NAMES), *numbered(pages, edition(app))]
    entries += first_mentions(pages, known={last_part(name) for names, _ in entries for name in names})
    table = [(names, link, titles[link]) for names, link in entries if link in titles]
    # A script, because a page that was opened from the disk may not fetch a file.
    Path(app.outdir, "_static").mkdir(exist_ok=True)
    Path(app.outdir, "_static/sections.js").write_text(f"const SECTIONS = {json.dumps(table)};\n", "utf-8")
    app.add_js_file("sections.js")
    app.add_js_file("find_section.js")


def address(docname: str, node: nodes.Element) -> str:
    while not isinstance(node, nodes.section):
        node = node.parent
    return f"{docname}.html#{node['ids'][0]}"


def listed(app: Sphinx, docname: str) -> Iterator[Entry]:
    """The names in each paragraph of a page, with the paragraph's links."""
    if docname not in app.env.found_docs:
        return
    for paragraph in app.env.get_and_resolve_doctree(docname, app.builder).findall(nodes.paragraph):
        links = [link.get("refuri", "").removeprefix("../") for link in paragraph.findall(nodes.reference)]
        if docname == _GLOSSARY:
            heading = paragraph.astext().partition("</span>")[0]
            chinese = heading.partition('"zh-Hans">')[2].split("，")
            groups = [[term.astext() for term in paragraph.findall(nodes.strong)] + chinese]
        else:
            groups = [[name.astext()] for name in paragraph.findall(nodes.literal)]
        yield from ((names, link) for names in groups for link in links)


def numbered(pages: dict[str, nodes.document], book: Edition) -> Iterator[Entry]:
    """The chapters and the exercises, by their numbers."""
    for name, page in pages.items():
        number = str(int(Path(name).name[:2]))
        yield (
            [book.say("Chapter {number}", number=number), f"Chapter {number}"],
            address(name, page.next_node(nodes.section)),
        )
        for section in page.findall(nodes.section):
            if "exercise" in section["classes"]:
                number = ".".join(section["ids"][0].split("-")[1:3])
                yield [book.say("Exercise {number}", number=number), f"Exercise {number}"], address(name, section)


def first_mentions(pages: dict[str, nodes.document], known: set[str]) -> Iterator[Entry]:
    """Each library name that no page lists, where the prose first has it, or else the code."""
    for kind in (nodes.literal, nodes.literal_block):
        for docname, page in pages.items():
            for code in page.findall(kind):
                for name in _LIBRARY_NAME.findall(code.astext()):
                    if last_part(name) not in known:
                        known.add(last_part(name))
                        yield [name], address(docname, code)


def last_part(name: str) -> str:
    return re.sub(r"[\W_]", "", name.rpartition(".")[2].lower())
