"""A chapter in the form that learners get: unpaired, not yet run, with its solutions out of sight and links that work.

JupyterLab unfolds the output of every cell that it runs. So a solution's code is not a code cell here. It is folded
text, together with its output, which no editor runs or opens by itself.
"""

import copy
import posixpath
import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell, new_notebook

from tools import chapters
from tools.translation.edition import Edition, editions

# Where the course's files are for the reader: from a path such as "book/doctor.md" to a URL or a path in their folder.
Places = Mapping[str, str]

# A link to a file of the course. Its ending keeps code and maths such as `layers[0](x)` from matching.
_LINK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\(([\w./-]+\.(?:ipynb|md|py))(#(?:[^\s()]|\([^\s()]*\))*)?\)")
# A sentence that mentions the worked solutions, in English or in Chinese.
_PROMISE = re.compile(
    r"\s*(?:^|(?<=[.!?]\s))[A-Z][^.!?。#]*\b[Ww]orked\s+solutions?\b[^.!?]*\.|[^。？\n]*参考解答[^。\n]*。", re.M
)


def for_learner(
    chapter: NotebookNode, name: str, places: Places, book: Edition, *, solutions: bool = True
) -> NotebookNode:
    """A copy of the chapter whose file is called `name`, in the language of `book`, to start working in."""
    notebook = with_work(book.notebook(f"chapters/{name}", chapter), name, places, book)
    for cell in chapters.code_cells(notebook):
        cell.outputs, cell.execution_count = [], None
    if not solutions:
        notebook.cells = [cell for cell in notebook.cells if not chapters.tagged(cell, "solution")]
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = _PROMISE.sub("", cell.source)
    return stamped(notebook)


def with_work(chapter: NotebookNode, name: str, places: Places, book: Edition) -> NotebookNode:
    """The same with its outputs, for a chapter that somebody has already worked in."""
    notebook = copy.deepcopy(chapter)
    notebook.metadata = nbformat.from_dict(chapters.KERNEL)
    cells, notebook.cells = notebook.cells, []
    for cell in cells:
        chapters.remove_slide_marks(cell)
        if cell.cell_type == "markdown":
            cell.source = _relink(cell.source, f"chapters/{name}", places)
        elif cell.cell_type == "code" and chapters.tagged(cell, "solution"):
            if chapters.tagged(cell, "claims"):
                continue  # it tests code that no longer runs
            cell.source = _as_folded_text(cell, book)
            cell.update(cell_type="markdown", metadata={"tags": ["solution"]})
            del cell["outputs"], cell["execution_count"]
        notebook.cells.append(cell)
    return notebook


def folder(root: Path, course: Mapping[str, NotebookNode], *, solutions: bool = True) -> dict[str, NotebookNode]:
    """A learner's notebooks by their paths: the chapters in `course`, and the book's pages that they link to.

    Each other language has the same notebooks in a folder of its own.
    """
    places, notebooks = folder_places(root, course), {}
    for book in editions(root):
        for name, chapter in course.items():
            notebooks[book.folder + name] = for_learner(chapter, name, places, book, solutions=solutions)
        for page in filter(lambda path: path.startswith("book/"), places):
            text = _relink(book.markdown(page, (root / page).read_text("utf-8")), page, places)
            cells, metadata = [new_markdown_cell(text, id="page")], nbformat.from_dict(chapters.KERNEL)
            notebooks[book.folder + places[page]] = stamped(new_notebook(cells=cells, metadata=metadata))
    return notebooks


def folder_places(root: Path, course: Mapping[str, NotebookNode]) -> dict[str, str]:
    """A page becomes a notebook too, because Jupyter opens a Markdown file as raw text."""
    places = {f"chapters/{name}": name for name in course}
    for page in sorted(set(_linked_pages(course.values()))):
        if (root / page).exists() and "```{" not in (root / page).read_text("utf-8"):  # a directive needs Sphinx
            places[page] = f"reference/{Path(page).stem}.ipynb"
    return places


def _linked_pages(notebooks: Iterable[NotebookNode]) -> list[str]:
    links = [link for notebook in notebooks for cell in notebook.cells for link in _LINK.finditer(cell.source)]
    return [link[2].removeprefix("../") for link in links if re.fullmatch(r"\.\./book/\w+\.md", link[2])]


def _relink(text: str, origin: str, places: Places) -> str:
    """Point the links of the file `origin` at `places`. A link to a file that the reader lacks becomes plain text."""

    def moved(link: re.Match[str]) -> str:
        label, path, fragment = link.groups("")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(origin), path))
        if target == origin and fragment:
            return f"[{label}]({fragment})"
        if target not in places:
            return label
        place = places[target]
        if not urlsplit(place).scheme:
            place = posixpath.relpath(place, posixpath.dirname(places.get(origin, "")) or ".")
        return f"[{label}]({place}{fragment})"

    return _LINK.sub(moved, text)


def _as_folded_text(cell: NotebookNode, book: Edition) -> str:
    code = re.sub(r"\A# @title .*\n+", "", cell.source)
    parts = [book.say("To run this code, copy it into a new cell."), _fenced(code, "python")]
    if cell.outputs:
        parts += [book.say("Its output:"), *map(_output_as_text, cell.outputs)]
    label = book.say("The solution's code")
    return "\n\n".join([f"<details><summary>{label}</summary>", *parts, "</details>"])


def _output_as_text(output: NotebookNode) -> str:
    data = output.get("data") or {"text/plain": output.get("text", "")}
    if "image/png" in data:
        settings = output.metadata.get("image/png", {})
        attributes = "".join(f' {key}="{escape(str(settings[key]))}"' for key in ("alt", "width") if key in settings)
        return f'<img{attributes} src="data:image/png;base64,{"".join(data["image/png"].split())}">'
    return data.get("text/markdown") or _fenced(data.get("text/plain", "").rstrip("\n"), "text")


def _fenced(text: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def stamped(notebook: NotebookNode) -> NotebookNode:
    """The stamp says which version a copy was made from, and so whether it has been worked in."""
    notebook.metadata["mlpcourse"] = {"copied": chapters.digest(notebook.cells)}
    return notebook


def is_untouched(path: Path) -> bool:
    """Whether the file is a copy in which nothing has been typed or run. Any doubt counts as work."""
    try:
        notebook = chapters.read(path)
    except ValueError:
        return False
    ran = any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    return not ran and _stamp(notebook) == chapters.digest(notebook.cells)


def is_copy_of(path: Path, fresh: NotebookNode) -> bool:
    """Whether the file began as this version of its chapter, whatever has been done in it since."""
    try:
        notebook = chapters.read(path)
    except ValueError:
        return False
    if stamp := _stamp(notebook):
        return stamp == _stamp(fresh)
    return {cell.id for cell in fresh.cells} <= {cell.get("id") for cell in notebook.cells}


def _stamp(notebook: NotebookNode) -> str | None:
    return notebook.metadata.get("mlpcourse", {}).get("copied")


def write(notebook: NotebookNode, path: Path) -> bool:
    """Put this copy at `path` unless that would replace somebody's work. Say whether it is there now."""
    if path.exists() and not is_untouched(path):
        return False
    # Rewriting a current copy would make an editor that has it open offer to discard what is not yet saved.
    if not (path.exists() and is_copy_of(path, notebook)):
        path.parent.mkdir(parents=True, exist_ok=True)
        chapters.write(notebook, path)
    return True
