"""The files in translations/LANGUAGE: one for each page, and two tables of short phrases.

In a page's file, each passage follows a line `<!-- KEY The first words of its English -->`. Only the key counts.
"""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

import yaml

from tools import chapters
from tools.translation import passages

ENGLISH = "en"
ARCHIVE_README = "book/archive/README.md"
PAGES = ["book/index.md", "book/setup.md", "book/notation.md", "book/glossary.md", ARCHIVE_README]  # and the chapters
# Each table of phrases, and the code whose calls of `say` it translates.
PHRASES = {
    "interface.toml": ["book/_ext/course/*.py", "book/_static/*.js", "tools/*.py", "tools/translation/edition.py"],
    "labs.toml": ["book/_static/labs/*.js"],
}

_LABEL = re.compile(r"^ *<!-- *([0-9a-f]{10})\b([^<>\n]*?)-->[ \t]*$", re.M)
_SAY = re.compile(r'\bsay\(\s*("(?:[^"\\]|\\.)*")')


def languages(root: Path) -> list[str]:
    """English, and each language that has a translation."""
    return [ENGLISH, *sorted(path.parent.name for path in root.glob("translations/*/interface.toml"))]


def pages(root: Path) -> list[str]:
    return [f"chapters/{path.name}" for path in chapters.notebooks(root)] + [p for p in PAGES if (root / p).exists()]


def path_of(root: Path, language: str, page: str) -> Path:
    return (root / "translations" / language / page).with_suffix(".md")


def read_passages(path: Path) -> dict[str, str]:
    """The translations in a file, by their keys."""
    return {key: text for key, (_, text) in _entries(path).items() if text}


def _entries(path: Path) -> dict[str, tuple[str, str]]:
    """For each key, the English words beside it and its translation."""
    content = _text(path)
    for number, line in enumerate(content.split("\n"), 1):
        if re.search("<!-|-->|^(?:<{7}|>{7}) ", line) and not _LABEL.fullmatch(line):
            cause = "a git conflict" if line[:7] in ("<" * 7, ">" * 7) else "a damaged label"
            raise SystemExit(f"{path} has {cause} in line {number}. A label is a line `<!-- KEY words -->`.")
    _, *parts = _LABEL.split(content)
    entries: dict[str, tuple[str, str]] = {}
    for key, words, text in zip(parts[::3], parts[1::3], parts[2::3]):
        if key in entries:
            raise SystemExit(f"{path} has the passage {key} twice. Keep one.")
        entries[key] = words.strip(), text.strip()
    return entries


def entry(english: str, translation: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+(?:[.'-][A-Za-z0-9]+)*", re.sub(r"\$[^$]*\$|<[^>]*>|\]\(\S*", " ", english))
    return _entry(passages.key(english), " ".join(words[:8]), translation)


def _entry(key: str, words: str, translation: str) -> str:
    return f"<!-- {key} {words} -->\n{translation}\n"


def tidy(path: Path, english: list[str]) -> None:
    """Put a file in its page's order. Translations of English that is gone go last, for a translator to reuse."""
    entries = _entries(path)
    current = [entry(each, entries.pop(passages.key(each))[1]) for each in english if passages.key(each) in entries]
    chapters.replace_text(path, "\n".join(current + [_entry(key, *rest) for key, rest in entries.items()]))


def read_phrases(path: Path) -> dict[str, str]:
    try:
        return {english: text for english, text in tomllib.loads(_text(path)).items() if text}
    except tomllib.TOMLDecodeError as error:
        raise SystemExit(f"{path} is not valid TOML: {error}") from None


def english_phrases(root: Path, table: str) -> list[str]:
    """The phrases that a table should translate."""
    found = said(path for pattern in PHRASES[table] for path in sorted(root.glob(pattern)))
    if table == "interface.toml":
        found += menu_phrases(root)
    return list(dict.fromkeys(found))


def menu_phrases(root: Path) -> list[str]:
    """The book's title, and the captions of its parts."""
    settings, menu = (yaml.safe_load(_text(root / name)) for name in ("_config.yml", "_toc.yml"))
    return [settings["title"], *(part["caption"] for part in menu.get("parts", []))]


def said(sources: Iterable[Path]) -> list[str]:
    """The phrases that these scripts give to `say`."""
    return [json.loads(text) for path in sources for text in _SAY.findall(path.read_text("utf-8"))]


def phrase_entry(english: str, translation: str) -> str:
    return " = ".join(json.dumps(text, ensure_ascii=False) for text in (english, translation))


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig") if path.exists() else ""
    except UnicodeDecodeError:
        raise SystemExit(f"{path} is not saved as UTF-8. Save it again in that encoding.") from None
