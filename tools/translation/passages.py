"""The passages of a page: its paragraphs, headings, lists and tables. Code and displayed equations are not passages."""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode

from tools import chapters

MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)
HEADING = re.compile(r"(#+) +(.*)")

_PROSE = {"paragraph_open", "heading_open", "bullet_list_open", "ordered_list_open", "table_open", "blockquote_open"}
_NOT_WORDS = re.compile(r"\$[^$]*\$|`[^`]*`|<[^>]*>")
# Of an entry in the glossary, only the definition is a passage. The names are in both languages already.
_GLOSSARY_ENTRY = re.compile(r"\*\*.*</span>\\\n((?:.+\n)+?)\[(?:Chapter|Exercise) ")


def anchor(heading: str) -> str:
    """The anchor that Jupyter gives a heading. The book takes links in this form, so that one link works in both."""
    return heading.replace(" ", "-")


def key(passage: str) -> str:
    """What a translation records of its English: the words and the blocks, but not where the lines break."""
    if heading := HEADING.fullmatch(passage):
        parts = [heading[2]]  # at any level, since the glossary quotes it without one
    else:
        parts = [*passage.split(), *(block.type for block in MARKDOWN.parse(passage))]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:10]


def of_page(path: Path) -> list[str]:
    """The different passages of a page or a notebook, in order, with the alt texts of its figures."""
    if path.suffix == ".md":
        found = split(path.read_text("utf-8"))
    else:
        found = []
        for cell in chapters.read(path).cells:
            found += split(cell.source) if cell.cell_type == "markdown" else [each["alt"] for each in figures(cell)]
    return list({key(passage): passage for passage in found}.values())


def figures(cell: NotebookNode) -> list[NotebookNode]:
    """The metadata of a cell's figures."""
    settings = [output.get("metadata", {}).get("image/png", {}) for output in cell.get("outputs", [])]
    return [each for each in settings if each.get("alt")]


def split(markdown: str) -> list[str]:
    lines = markdown.split("\n")
    return ["\n".join(lines[span]) for span in _spans(lines)]


def replace(markdown: str, change: Callable[[str], str]) -> str:
    lines = markdown.split("\n")
    for span in reversed(list(_spans(lines))):
        lines[span] = [change("\n".join(lines[span]))]
    return "\n".join(lines)


def _spans(lines: list[str]) -> Iterator[slice]:
    for token in MARKDOWN.parse("\n".join(lines)):
        if token.level or not token.map or token.type not in _PROSE | {"html_block"}:
            continue
        start = token.map[0]
        text = "\n".join(lines[slice(*token.map)]).rstrip()
        if entry := _GLOSSARY_ENTRY.match(text):
            yield slice(start + 1, start + 1 + entry[1].count("\n"))
        elif re.search("[A-Za-z]{2}", _NOT_WORDS.sub("", text)):
            yield slice(start, start + 1 + text.count("\n"))
