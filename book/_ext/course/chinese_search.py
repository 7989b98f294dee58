"""Searching Chinese text, which has no spaces between its words.

The index holds each character and each pair of neighbours, and a query asks for its pairs. So any part of a term is
found, and no dictionary has to cut the text and the query in the same way.
"""

import re

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish

from tools.translation.typography import HAN


class SearchChinese(SearchEnglish):
    """English words, as in code, are searched as they are in the English book."""

    lang = "zh"
    js_splitter_code = rf"""
    var splitQuery = query => (query.match(/[{HAN}]+/gu) ?? [])
      .flatMap(run => Array.from({{ length: Math.max(run.length - 1, 1) }}, (_, i) => run.slice(i, i + 2)))
      .concat(query.replace(/[{HAN}]/gu, " ").match(/[\p{{L}}\p{{N}}_]+/gu) ?? []);
    const stemEnglish = new Stemmer().stemWord;
    Stemmer = class {{ stemWord = word => /[{HAN}]/u.test(word) ? word.padEnd(3, "_") : stemEnglish(word) }};
    """

    def stem(self, word: str) -> str:
        """Sphinx does not require a query's words of under three characters, so Chinese ones are padded."""
        return word.ljust(3, "_") if re.match(f"[{HAN}]", word) else super().stem(word)

    def split(self, text: str) -> list[str]:
        parts = re.findall(f"[{HAN}]", text) + re.findall(f"(?=([{HAN}]{{2}}))", text)
        return parts + super().split(re.sub(f"[{HAN}]", " ", text))


def setup(app: Sphinx) -> None:
    app.add_search_language(SearchChinese)
