"""The book's own Sphinx extension."""

import sys
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

sys.path.append(str(Path(__file__).parents[3]))  # the tools are not part of the installed package

from course import api, chinese_search, labs, languages, launch, notebooks, search  # noqa: E402


def setup(app: Sphinx) -> dict[str, Any]:
    for module in (languages, notebooks, labs, launch, api, search, chinese_search):
        module.setup(app)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
