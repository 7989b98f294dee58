"""What every chapter must satisfy, and what nbval cannot see. Each rule yields the faults of one notebook.

`python make.py sync` prints the faults, and the tests refuse them.
"""

import ast
import re
import symtable
import sys
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from urllib.parse import unquote, urlsplit

from IPython.core.inputtransformer2 import TransformerManager
from markdown_it.token import Token
from nbformat import NotebookNode

from tools import chapters, colab, install_cell
from tools.slides import outline
from tools.translation.passages import MARKDOWN, anchor

MAX_BYTES, MIN_FIGURES, EXERCISES = 750_000, 5, 6
COLUMNS = 80  # what the page shows of a line of code without scrolling, in a window of 1280 px

Rule = Callable[[NotebookNode, Path], Iterator[str]]
RULES: list[Rule] = []
_PREAMBLE = ("# @title", "from mlpcourse import claims", "with claims()")  # lines that many cells share
_BLANK = re.compile(r"\.\.\.|NotImplementedError|^ *#.*\Z", re.M)  # or a last line such as "# your code here"
_HOW_TO_CLEAR = """Nothing was written, so that nobody else is given these answers.
If they are your answers, `python make.py lab` copies them into work/ and says how to restore the chapters.
If you are rewriting the exercises, run `python make.py sync` for those chapters first."""


def rule(function: Rule) -> Rule:
    RULES.append(function)
    return function


def faults(path: Path) -> list[str]:
    notebook = chapters.read(path)
    return [fault for check in RULES for fault in check(notebook, path)]


@rule
def matches_its_source(notebook: NotebookNode, path: Path) -> Iterator[str]:
    def inputs(form: NotebookNode) -> list[tuple[object, ...]]:
        return [
            (cell.cell_type, cell.source, cell.metadata.get("tags", []), cell.metadata.get(chapters.SLIDE_KEY))
            for cell in form.cells
        ]

    source = path.with_suffix(".py")
    if not source.exists():
        yield f"It has no source {source.name}."
    elif inputs(chapters.parse(source)) != inputs(notebook):
        yield f"It differs from {source.name}. Run `python make.py sync {path.stem[:2]}`."


@rule
def ran_from_top_to_bottom(notebook: NotebookNode, path: Path) -> Iterator[str]:
    # nbval runs a cell that has no execution count, but never compares its output.
    for count, cell in enumerate(chapters.code_cells(notebook), 1):
        if cell.execution_count != count:
            yield f"{_name(cell)} is empty, did not run, or ran out of order."
            return


@rule
def starts_with_the_install_cell(notebook: NotebookNode, path: Path) -> Iterator[str]:
    first = chapters.code_cells(notebook)[0]
    if not chapters.tagged(first, "setup"):
        yield 'Its first code cell is not the one tagged "setup".'
    elif first.source != install_cell.code(*install_cell.repository(path.parent.parent)):
        yield "Its install cell does not follow _config.yml. Run `python make.py book`."
    elif first.outputs:
        yield "Its install cell has an output."


@rule
def colab_has_the_same_chapter(notebook: NotebookNode, path: Path) -> Iterator[str]:
    if colab.outdated(path):
        yield f"Its copy in {colab.FOLDER}/ is missing or out of date. Run `python make.py book`."


@rule
def claims_hold(notebook: NotebookNode, path: Path) -> Iterator[str]:
    cells = [cell for cell in chapters.code_cells(notebook) if chapters.tagged(cell, "claims")]
    if not cells:
        yield 'It has no cell tagged "claims", so nothing tests its measured numbers.'
    for cell in cells:
        yield from chapters.output_text(cell).splitlines()


@rule
def claims_stand_apart(notebook: NotebookNode, path: Path) -> Iterator[str]:
    """The pages leave out the claims, so the lessons must do the same without them, and hold no bounds themselves."""
    shared: set[str] = set()
    private: set[str] = set()
    for cell in chapters.code_cells(notebook):
        bound, used = _names(cell)
        if chapters.tagged(cell, "claims"):
            for name in sorted(bound & shared):
                yield f"{_name(cell)} is a claims cell that replaces the lesson's `{name}`."
            private |= bound
            continue
        shared |= bound
        if re.search(r"\b(?:expect|claims?)\(", cell.source):
            yield f'{_name(cell)} holds a bound. Move it to a cell tagged "claims".'
        for name in sorted(used & private - shared):
            yield f"{_name(cell)} needs `{name}`, which only a claims cell defines."


@rule
def code_is_labelled_and_fits_the_page(notebook: NotebookNode, path: Path) -> Iterator[str]:
    for cell in chapters.code_cells(notebook):
        if chapters.is_folded(cell) and not cell.source.startswith("# @title "):
            yield f"{_name(cell)} is folded, so it needs a label. Start it with `# @title` and what it does."
        on_the_page = not (chapters.tagged(cell, "setup") or chapters.tagged(cell, "claims"))
        if on_the_page and (widest := max(map(len, cell.source.splitlines()), default=0)) > COLUMNS:
            yield f"{_name(cell)} has a line of {widest} characters, and the page shows {COLUMNS}."


@rule
def outputs_are_clean(notebook: NotebookNode, path: Path) -> Iterator[str]:
    local = re.compile(
        r"\b0x[0-9a-f]{8,}|(?<![\w.])/(?:tmp|home|root|Users|var|usr|opt)/|site-packages|\b[A-Z]:\\Users"
    )
    for cell in chapters.code_cells(notebook):
        for output in cell.outputs:
            if output.output_type == "error" or output.get("name") == "stderr":
                yield f"{_name(cell)} shows an error or a warning: {output.get('text', output.get('ename'))[:300]}"
        text = chapters.output_text(cell)
        if found := local.search(text) or re.search(re.escape(str(path.parent)), text):
            yield f"{_name(cell)} prints an address or a path, which differs on another computer: {found[0]}"


@rule
def nothing_is_hidden_from_nbval(notebook: NotebookNode, path: Path) -> Iterator[str]:
    marker = re.compile(r"nbval[-_]\w+|PYTEST_VALIDATE_IGNORE_OUTPUT|raises-exception|skip-execution", re.I)
    for cell in chapters.code_cells(notebook):
        marks = " ".join([cell.source, *cell.metadata.get("tags", [])])
        if found := marker.search(marks):
            yield f"{_name(cell)} is marked {found[0]}."


@rule
def figures_are_described(notebook: NotebookNode, path: Path) -> Iterator[str]:
    count = 0
    for cell in chapters.code_cells(notebook):
        for output in cell.outputs:
            if any(kind.startswith("image/") for kind in output.get("data", {})):
                count += 1
                if len(output.metadata.get("image/png", {}).get("alt", "").split()) < 4:
                    yield f"{_name(cell)} has a figure without a sentence of alt text. End it with plots.show(alt)."
    if count < MIN_FIGURES:
        yield f"It has {count} figures, and a chapter has at least {MIN_FIGURES}."


@rule
def is_small(notebook: NotebookNode, path: Path) -> Iterator[str]:
    if (size := path.stat().st_size) > MAX_BYTES:
        yield f"It is {size // 1000} kB, and the limit is {MAX_BYTES // 1000} kB."


@rule
def has_its_sections(notebook: NotebookNode, path: Path) -> Iterator[str]:
    found = headings(prose(notebook))
    if not notebook.cells[0].source.startswith("# ") or [level for level, _ in found].count(1) != 1:
        yield "It must start with its title, and have only one."
    closing = ["Summary", "Further reading", "Exercises"]
    if [text for level, text in found if level == 2][-3:] != closing:
        yield f"Its last sections must be {', '.join(closing)}."


@rule
def exercises_have_solutions(notebook: NotebookNode, path: Path) -> Iterator[str]:
    found = exercises(notebook)
    wanted = [f"{int(path.stem[:2])}.{number}" for number in range(1, EXERCISES + 1)]
    if list(found) != wanted:
        yield f"It needs headings such as `### Exercise {wanted[0]}: Title (core)` for {wanted}, but has {list(found)}."
    for name, cells in found.items():
        if not any(chapters.tagged(cell, "solution") for cell in cells):
            yield f'Exercise {name} has no cell tagged "solution".'


@rule
def exercises_are_unanswered(notebook: NotebookNode, path: Path) -> Iterator[str]:
    for name in answered(notebook):
        yield f"Exercise {name} is answered, or was edited after the last `sync`."


@rule
def solutions_are_folded_and_tagged(notebook: NotebookNode, path: Path) -> Iterator[str]:
    for cell in notebook.cells:
        if not chapters.tagged(cell, "solution"):
            if re.search(r"<summary>.*solution|# @title Solution", cell.source, re.I):
                yield f'{_name(cell)} is a solution without the tag "solution", so students would get it.'
        elif cell.cell_type == "code":
            hidden = cell.metadata.get("jupyter", {})
            if not (
                chapters.tagged(cell, "hide-cell") and hidden.get("source_hidden") and hidden.get("outputs_hidden")
            ):
                yield f"{_name(cell)} is a solution that is not folded."
        elif not (cell.source.startswith("<details>") and cell.source.endswith("</details>")):
            yield f"{_name(cell)} is a solution with text outside <details>."


@rule
def solutions_stand_apart(notebook: NotebookNode, path: Path) -> Iterator[str]:
    """A solution never replaces a reader's answer, and the rest of the chapter runs without it."""
    answers: set[str] = set()
    shared: set[str] = set()
    private: set[str] = set()
    for cell in chapters.code_cells(notebook):
        bound, used = _names(cell)
        if chapters.tagged(cell, "solution"):
            for name in sorted(bound & answers):
                yield f"{_name(cell)} is a solution that replaces the reader's `{name}`."
            private |= bound
            continue
        shared |= bound
        for name in sorted(used & private - shared):
            yield f"{_name(cell)} needs `{name}`, which only a solution defines."
        if chapters.tagged(cell, "exercise"):
            answers |= _answers(cell)


@rule
def links_work_in_jupyter(notebook: NotebookNode, path: Path) -> Iterator[str]:
    for block in MARKDOWN.parse(prose(notebook)):
        for link in (token for token in block.children or [] if token.type == "link_open"):
            address = unquote(str(link.attrs["href"]))
            url = urlsplit(address)
            if url.scheme:
                continue
            target = path.parent / url.path if url.path else path
            if not target.is_file():
                yield f"The link to {address} leads to no file."
            elif url.fragment:
                text = prose(chapters.read(target)) if target.suffix == ".ipynb" else target.read_text("utf-8")
                anchors = [anchor(heading) for _, heading in headings(text)]
                if url.fragment not in anchors and f'<a id="{escape(url.fragment)}">' not in text:
                    yield f"The link to {address} names no heading. Keep its capitals, and turn spaces into hyphens."


@rule
def is_plain_markdown(notebook: NotebookNode, path: Path) -> Iterator[str]:
    directives, roles = r"^(?:```|:::)\{.*", r"\{(?:ref|doc|term|eq|glue|cite)\}`"
    for found in re.findall(rf"{directives}|{roles}|\\tag\b", prose(notebook), re.M):
        yield f"{found} does not work in both Jupyter and the book."


@rule
def numbers_start_only_real_lists(notebook: NotebookNode, path: Path) -> Iterator[str]:
    """A sentence that is wrapped just before "2019." or "1." turns into a list, in Jupyter or in the book."""
    text = prose(notebook)
    lines, tokens = text.split("\n"), MARKDOWN.parse(text)
    items = {token.map[0] for token in tokens if token.type == "list_item_open" and token.map}
    rows = {row for token in tokens if token.type == "inline" and token.map for row in range(*token.map)}
    counted = {0}
    for row in sorted(items | rows):
        if found := re.match(r"[ >]*(\d{1,9})[.)](?: |$)", lines[row]):
            number, before = int(found[1]), lines[row - 1].strip(" >") if row else ""
            interrupts = number == 1 and before and not before.endswith(":") and not before.startswith("#")
            if row in items and number - 1 in counted and not interrupts:
                counted.add(number)
            else:
                yield f"The line `{lines[row].strip()[:50]}` would become a list. Break the sentence at another word."


@rule
def slides_find_their_content(notebook: NotebookNode, path: Path) -> Iterator[str]:
    if any(chapters.tagged(cell, chapters.SLIDE_TAG) or chapters.SLIDE_KEY in cell.metadata for cell in notebook.cells):
        try:
            outline.slides(notebook)
        except ValueError as error:
            yield from str(error).splitlines()


def prose(notebook: NotebookNode) -> str:
    return "\n\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def headings(markdown: str) -> list[tuple[int, str]]:
    """Each heading's level and text."""

    def text(inline: Token) -> str:
        return "".join(part.content for part in inline.children or [])

    tokens = MARKDOWN.parse(markdown)
    return [(int(tag.tag[1]), text(inline)) for tag, inline in zip(tokens, tokens[1:]) if tag.type == "heading_open"]


def exercises(notebook: NotebookNode) -> dict[str, list[NotebookNode]]:
    """The cells of each exercise, by its number."""
    found: dict[str, list[NotebookNode]] = {}
    cells: list[NotebookNode] = []
    for cell in notebook.cells:
        for name in re.findall(r"^### Exercise (\d+\.\d+): .+ \((?:warm-up|core|challenge)\)$", cell.source, re.M):
            cells = found.setdefault(name, [])
        cells.append(cell)
    return found


def answered(notebook: NotebookNode) -> list[str]:
    """The numbers of the exercises that somebody has worked on."""
    edited = chapters.edited_cells(notebook)

    def is_blank(cell: NotebookNode) -> bool:
        lines = chapters.output_text(cell).splitlines()
        return (
            all(line.endswith(": not answered yet.") for line in lines) if lines else bool(_BLANK.search(cell.source))
        )

    def holds_work(cell: NotebookNode) -> bool:
        return cell in edited or (chapters.tagged(cell, "exercise") and not is_blank(cell))

    return [name for name, cells in exercises(notebook).items() if any(map(holds_work, cells))]


def require_unanswered(paths: list[Path]) -> None:
    """Stop the program unless these notebooks are fit to be given to other people."""
    refusals = []
    for path in paths:
        try:
            if names := answered(chapters.read(path)):
                refusals.append(f"chapters/{path.name} holds work on exercise {', '.join(names)}.")
        except ValueError as error:
            refusals.append(f"chapters/{path.name}: {error}")
    if refusals:
        sys.exit("\n".join([*refusals, _HOW_TO_CLEAR]))


def _python(cell: NotebookNode) -> str:
    return TransformerManager().transform_cell(cell.source)


def _names(cell: NotebookNode) -> tuple[set[str], set[str]]:
    """The global names that a cell binds, and those that it uses."""
    tables = [symtable.symtable(_python(cell), "cell", "exec")]
    bound = {symbol.get_name() for symbol in tables[0].get_symbols() if symbol.is_assigned() or symbol.is_imported()}
    for table in tables:
        tables += table.get_children()
    symbols = [symbol for table in tables for symbol in table.get_symbols()]
    return bound, {symbol.get_name() for symbol in symbols if symbol.is_global() and symbol.is_referenced()}


def _answers(cell: NotebookNode) -> set[str]:
    """The names that the reader is to complete: the cell's functions and classes, and whatever is set to `...`."""
    names = set()
    for statement in ast.parse(_python(cell)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names.add(statement.name)
        elif isinstance(statement, ast.Assign) and "..." in ast.unparse(statement.value):
            parts = (part for target in statement.targets for part in ast.walk(target))
            names |= {part.id for part in parts if isinstance(part, ast.Name)}
    return names


def _name(cell: NotebookNode) -> str:
    lines = [line for line in cell.source.splitlines() if line.strip() and not line.startswith(_PREAMBLE)]
    return f"The cell `{lines[0][:50] if lines else ''}`"
