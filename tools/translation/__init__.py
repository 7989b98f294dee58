"""The book in other languages. A translation stores only prose, which is swapped into the English pages.

`passages` cuts a page into what is translated, `files` stores the translations, `edition` puts the two together, and
`fidelity` holds a translation to its original.
"""
