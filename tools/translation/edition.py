"""The course's pages and notebooks in one language, made from the English as it is now."""

import copy
import functools
import posixpath
import re
from pathlib import Path

from nbformat import NotebookNode

from tools.translation import files, passages, typography

# A link to a section of the course.
_LINK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\(([\w./-]+\.(?:ipynb|md))?#((?:[^\s()]|\([^\s()]*\))+)\)")


class Edition:
    """A page is named by its path in the course, such as "chapters/07_mnist.ipynb". In English, nothing is changed."""

    def __init__(self, root: Path, language: str = files.ENGLISH) -> None:
        self.root, self.language, self.is_translation = root, language, language != files.ENGLISH
        self.folder = f"{language}/" * self.is_translation  # where its files go, among the English ones
        self.phrases = {
            english: text
            for table in files.PHRASES
            for english, text in files.read_phrases(root / "translations" / language / table).items()
        }
        self._stored = functools.cache(lambda page: files.read_passages(files.path_of(root, language, page)))

    def say(self, phrase: str, **values: object) -> str:
        """A button's text or a message. `phrase` must be a literal, or the command that lists phrases misses it."""
        return re.sub(r"\{(\w+)\}", lambda name: str(values.get(name[1], name[0])), self.phrases.get(phrase, phrase))

    def markdown(self, page: str, english: str) -> str:
        return self._with_origin(page, self._translated(page, english)) if self.is_translation else english

    def notebook(self, page: str, english: NotebookNode) -> NotebookNode:
        if not self.is_translation:
            return english
        notebook = copy.deepcopy(english)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = self._translated(page, cell.source)
            for data in (output.get("data", {}) for output in cell.get("outputs", [])):
                if "text/markdown" in data:  # a report of `watch` links to sections
                    data["text/markdown"] = self._relinked(page, data["text/markdown"])
            for figure in passages.figures(cell):
                figure["alt"] = self._find(page, figure["alt"]) or f"{figure['alt']} {self.stale_note}"
        notebook.cells[0].source = self._with_origin(page, notebook.cells[0].source)
        return notebook

    def heading(self, page: str, english: str) -> str:
        """The translation of a heading, which is given by its text or its anchor."""
        return (self._find(page, f"# {english}") or english).lstrip("# ")

    @property
    def stale_note(self) -> str:
        return self.say("(This is the English text, because it has no current translation.)")

    def _find(self, page: str, english: str) -> str | None:
        return self._stored(page).get(passages.key(english))

    def _translated(self, page: str, text: str) -> str:
        if self._stored(page):
            text = passages.replace(text, functools.partial(self._passage, page))
        return self._relinked(page, text)

    def _relinked(self, page: str, text: str) -> str:
        return _LINK.sub(functools.partial(self._link, page), text)

    def _passage(self, page: str, english: str) -> str:
        translation = self._find(page, english)
        if translation is None:
            is_paragraph = passages.MARKDOWN.parse(english)[0].type == "paragraph_open"
            return (
                english + (" " if is_paragraph else "\n\n") + f'<small class="untranslated">{self.stale_note}</small>'
            )
        if heading := passages.HEADING.fullmatch(english):
            return f"{heading[1]} {self.heading(page, heading[2])}"
        return typography.as_markdown(translation)

    def _link(self, page: str, link: re.Match[str]) -> str:
        """Lead an English address to its translated heading. The glossary's labels, which quote headings, follow."""
        label, path, fragment = link.groups("")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page
        heading = self.heading(target, fragment)
        if (quoted := re.fullmatch(r"Chapter (\d+): (.*)", label)) and passages.anchor(quoted[2]) == fragment:
            label = self.say("Chapter {number}: {heading}", number=quoted[1], heading=self.heading(target, quoted[2]))
        elif re.fullmatch(r"Exercise [\d.]+", label):
            label = self.say("Exercise {number}", number=label.split()[1])
        return f"[{label}]({path}#{passages.anchor(heading)})"

    def _with_origin(self, page: str, text: str) -> str:
        """Say under the title who translated the page, or that nobody has."""
        if self._stored(page):
            note = self.say("A language model translated this page from the English. No person has reviewed it.")
        else:
            note = self.say("This page is in English only.")
        title, _, rest = text.partition("\n")
        return f'{title}\n\n<p class="origin"><small>{note}</small></p>\n\n{rest.lstrip()}'


def editions(root: Path) -> list[Edition]:
    return [Edition(root, language) for language in files.languages(root)]
