"""The course's pages and notebooks in one language, made from the English as it is now."""

import copy
import functools
import re
from html import escape
from pathlib import Path

from nbformat import NotebookNode

from tools.translation import files, passages, typography

# A link of the glossary, which quotes a heading or names an exercise.
_REFERENCE = re.compile(r"\[(?:Chapter (\d+): (.*?)|Exercise ([\d.]+))\](?=\(\.\./(chapters/\w+\.ipynb)#)")
_TITLE = re.compile(r'.*(?:\n\n<p class="untranslated">.*)?')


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
            for figure in passages.figures(cell):
                figure["alt"] = self._find(page, figure["alt"]) or f"{figure['alt']} {self.stale_note}"
        notebook.cells[0].source = self._with_origin(page, notebook.cells[0].source)
        return notebook

    @property
    def stale_note(self) -> str:
        return self.say("(This is the English text, because it has no current translation.)")

    def _find(self, page: str, english: str) -> str | None:
        return self._stored(page).get(passages.key(english))

    def _translated(self, page: str, text: str) -> str:
        if not self._stored(page):
            return text
        return _REFERENCE.sub(self._reference, passages.replace(text, functools.partial(self._passage, page)))

    def _passage(self, page: str, english: str) -> str:
        translation = self._find(page, english)
        if translation is None:
            note = f"<small>{self.stale_note}</small>"
            if passages.MARKDOWN.parse(english)[0].type == "paragraph_open":
                return f'{english} <span class="untranslated">{note}</span>'
            return f'{english}\n\n<p class="untranslated">{note}</p>'
        if heading := passages.HEADING.fullmatch(english):
            # Links keep their English addresses, because JupyterLab cannot follow a Chinese one.
            return f'{heading[1]} {translation.lstrip("# ")}<a id="{escape(passages.anchor(heading[2]))}"></a>'
        return typography.as_markdown(translation)

    def _reference(self, link: re.Match[str]) -> str:
        chapter, heading, exercise, page = link.groups()
        if exercise:
            label = self.say("Exercise {number}", number=exercise)
        else:
            heading = (self._find(page, f"# {heading}") or heading).lstrip("# ")
            label = self.say("Chapter {number}: {heading}", number=chapter, heading=heading)
        return f"[{label}]"

    def _with_origin(self, page: str, text: str) -> str:
        """Say under the title who translated the page, or that nobody has."""
        if self._stored(page):
            note = self.say("A language model translated this page from the English. No person has reviewed it.")
        else:
            note = self.say("This page is in English only.")
        return _TITLE.sub(lambda title: f'{title[0]}\n\n<p class="origin"><small>{note}</small></p>\n', text, count=1)


def editions(root: Path) -> list[Edition]:
    return [Edition(root, language) for language in files.languages(root)]
