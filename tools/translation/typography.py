"""Markdown's rules assume spaces between words. These changes let a translator write Chinese without any."""

import re
import unicodedata

HAN = "\u3400-\u9fff"
GAP = "<!---->"  # counts as punctuation, and is not shown
_WIDE = f"[{HAN}\u3000-\u303f\uff00-\uffef“”]"
_LINE_BREAK = re.compile(rf"({_WIDE}\**)\n *(?=[*\[]*{_WIDE})")
_BOLD = re.compile(r"`[^`]*`|\$[^$]*\$|\*\*(.+?)\*\*")  # code and maths are matched only to be skipped


def as_markdown(passage: str) -> str:
    return _BOLD.sub(_spaced, _LINE_BREAK.sub(r"\1", passage))  # a line break would be shown as a space


def _spaced(bold: re.Match[str]) -> str:
    """Asterisks between punctuation and a letter, as in `**注意：**这`, stay asterisks unless punctuation follows."""
    if bold[1] is None:
        return bold[0]
    before, after = bold.string[: bold.start()][-1:], bold.string[bold.end() :][:1]
    return _gap(bold[1][0], before) + bold[0] + _gap(bold[1][-1], after)


def _gap(inside: str, outside: str) -> str:
    return GAP if unicodedata.category(inside)[0] in "PS" and outside.isalnum() else ""
