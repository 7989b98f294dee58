"""List the passages whose English has no current translation, and the translations that differ from their English."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tools import ROOT
from tools.translation import fidelity, files, passages


@dataclass
class Comparison:
    """One file of translations, beside the English that it should translate."""

    path: Path
    pairs: dict[str, str | None]  # each English passage or phrase, and its translation
    unused: dict[str, str]  # the translations whose English is gone, by their keys
    entry: Callable[[str, str], str]  # how the file writes a pair
    check: Callable[[str, str], Iterator[str]]

    @property
    def stale(self) -> list[str]:
        return [english for english, translation in self.pairs.items() if translation is None]

    @property
    def faults(self) -> list[str]:
        found = {english: list(self.check(english, text)) for english, text in self.pairs.items() if text}
        return [f"{self.entry(english, '').strip()} {' '.join(each)}" for english, each in found.items() if each]


def compare(root: Path, language: str, name: str = "") -> Iterator[Comparison]:
    """The files of a language, or those with `name` in their names."""
    for page in files.pages(root):
        if name in (path := files.path_of(root, language, page)).stem:
            stored = files.read_passages(path)
            pairs = {english: stored.pop(passages.key(english), None) for english in passages.of_page(root / page)}
            yield Comparison(path, pairs, stored, files.entry, fidelity.passage_faults)
    for table in files.PHRASES:
        if name in (path := root / "translations" / language / table).stem:
            stored = files.read_phrases(path)
            pairs = {english: stored.pop(english, None) for english in files.english_phrases(root, table)}
            yield Comparison(path, pairs, stored, files.phrase_entry, fidelity.phrase_faults)


def main(arguments: list[str], root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="python make.py translations", description=__doc__)
    parser.add_argument("name", nargs="?", default="", help="a chapter or a file, such as 7 or glossary (default: all)")
    parser.add_argument("--beside", action="store_true", help="print each translation under its English")
    parser.add_argument("--tidy", action="store_true", help="put the passages of each file in the order of its page")
    options = parser.parse_args(arguments)
    name = options.name.zfill(2) if options.name.isdigit() else options.name
    found = [each for language in files.languages(root)[1:] for each in compare(root, language, name)]
    if not found:
        parser.error(f"No translated file has {name!r} in its name.")

    for each in found:
        if options.tidy and each.path.suffix == ".md" and each.path.exists():
            files.tidy(each.path, list(each.pairs))
        sections = {
            "Each English text, and its translation": [
                each.entry(english, f"{english}\n{text}")
                for english, text in each.pairs.items()
                if options.beside and text
            ],
            "To translate": [each.entry(english, english) for english in each.stale],
            "Translations that differ from their English": each.faults,
            "Translations of English that is gone, to reuse or delete": [
                f"{key}: {text}" for key, text in each.unused.items()
            ],
        }
        for title, items in sections.items():
            if items:
                print(f"== {each.path.relative_to(root).as_posix()}: {title}\n", *items, "", sep="\n")
    stale, faults = sum(len(each.stale) for each in found), sum(len(each.faults) for each in found)
    print(f"Passages: {sum(len(each.pairs) for each in found)}. To translate: {stale}. To correct: {faults}.")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
