"""What a translation must keep of its original: its formulas, code, numbers, links and layout."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from urllib.parse import unquote

from tools.translation import typography
from tools.translation.passages import MARKDOWN

_SCALES = {"million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8}
# The digits of a name, such as L2 or 3D, are not a number.
_NUMBER = re.compile(
    r"(?:(?<![A-Za-z\d])([-−]))?(?<![A-Za-z\d])(?<![A-Za-z]\d\.)(\d+(?:,\d{3})*(?:\.\d+)?)(?![\dD])"
    rf"(%?) ?({'|'.join(_SCALES)})?"
)
_GLOSS = re.compile(r"（[ -~×]*[A-Za-z][ -~×]*）")
_LAYOUT = {"paragraph_open", "heading_open", "list_item_open", "tr_open", "td_open", "blockquote_open", "fence"}

Contents = dict[str, Counter[str]]


def passage_faults(english: str, translation: str) -> Iterator[str]:
    original, words = _contents(english)
    translated, new_words = _contents(typography.as_markdown(translation))
    # An English name or a figure's label in brackets may repeat a number, or quote one that the prose lacks.
    translated["number"] -= (translated["number"] - original["number"]) & _numbers(" ".join(_GLOSS.findall(new_words)))
    yield from _differences(original, translated)
    if len(words.split()) > 10 and words.split() == new_words.split():
        yield "It is still the English."


def phrase_faults(english: str, translation: str) -> Iterator[str]:
    def contents(text: str) -> Contents:
        places, formulas = re.findall(r"\{\w+\}", text), re.findall(r"\$[^$]*\$|`[^`]*`", text)
        return {"place": Counter(places), "formula or code": Counter(formulas), "number": _numbers(text)}

    return _differences(contents(english), contents(translation))


def _differences(original: Contents, translated: Contents) -> Iterator[str]:
    for kind in original | translated:
        yield from (f"It lacks the {kind} {part}." for part in (original[kind] - translated[kind]).elements())
        yield from (f"It adds the {kind} {part}." for part in (translated[kind] - original[kind]).elements())


def _contents(markdown: str) -> tuple[Contents, str]:
    """What must be kept, and the words between."""
    found: Contents = defaultdict(Counter)
    words = ""
    for block in MARKDOWN.parse(markdown):
        words += " "
        for token in block.children or [block]:
            match token.type:
                case "math_inline" | "math_block":
                    found["formula"][f"${' '.join(token.content.split())}$"] += 1
                case "code_inline":
                    found["code"][f"`{' '.join(token.content.split())}`"] += 1
                case "link_open" | "image":
                    found["link to"][unquote(str(token.attrs.get("href") or token.attrs["src"]))] += 1
                case "html_inline" | "html_block":
                    found["tag"].update(re.findall("<[^>]*>", token.content.replace(typography.GAP, "")))
                case "strong_open":
                    found["mark"]["of bold text"] += 1
                case kind if kind in _LAYOUT:
                    found["block"][kind.removesuffix("_open")] += 1
            words += token.content if token.type in ("text", "image") else " "
    found["number"], found["sign"] = _numbers(words), Counter(re.findall(r"[*$`]", words))
    return found, words


def _numbers(text: str) -> Counter[str]:
    """Numbers by their values, so that 1.5 million equals 150 万."""
    return Counter(
        f"{'-' * len(sign)}{(Decimal(digits.replace(',', '')) * _SCALES.get(scale, 1)).normalize():f}{percent}"
        for sign, digits, percent, scale in _NUMBER.findall(text)
    )
