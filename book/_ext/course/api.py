"""The API reference. A line `<!-- api: datasets -->` becomes the docstrings of the public names from that module.

On other pages, the package's names link to it.
"""

import inspect
import re
from typing import Any

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx

import mlpcourse


def setup(app: Sphinx) -> None:
    app.setup_extension("sphinx.ext.autodoc")
    app.setup_extension("sphinx.ext.napoleon")
    app.connect("source-read", expand)
    app.connect("autodoc-skip-member", skip_foreign_members)
    app.connect("autodoc-process-signature", abbreviate_factories)
    app.connect("doctree-read", link_names)


def expand(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname == "book/api":
        source[0] = re.sub(r"<!-- api: (.*?) -->", lambda match: directives(match[1].split()), source[0])


def directives(modules: list[str]) -> str:
    lines = []
    for package in (mlpcourse, mlpcourse.plots):
        for name in package.__all__:
            thing = getattr(package, name)
            home = getattr(thing, "__module__", "").split(".")
            if home[0] != "mlpcourse" or home[1] not in modules:
                continue
            if inspect.isclass(thing):
                lines.append(f".. autoclass:: {package.__name__}.{name}\n   :members:\n   :inherited-members:")
            else:
                lines.append(f".. autofunction:: {package.__name__}.{name}")
    return "```{eval-rst}\n" + "\n\n".join(lines) + "\n```"


def skip_foreign_members(app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Of a class, show the methods that were written here, and not those from tuple or scikit-learn."""
    function = member.fget if isinstance(member, property) else member
    return skip or not (
        inspect.isroutine(function) and (getattr(function, "__module__", "") or "").startswith("mlpcourse")
    )


def abbreviate_factories(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, signature: str | None, returns: str | None
) -> tuple[str | None, str | None]:
    """Write `...` for a dataclass's computed default, because its own `<factory>` means nothing to a reader."""
    return signature and signature.replace("<factory>", "..."), returns


def link_names(app: Sphinx, doctree: nodes.document) -> None:
    """Link each name that a page imports from the package, where a section first mentions it."""
    code = "\n".join(block.astext() for block in doctree.findall(nodes.literal_block))
    imported = re.findall(r"\w+", " ".join(re.findall(r"from mlpcourse import (\([^)]*\)|.*)", code)))
    # Where the page also has a function or method of that name, such as `fit`, the prose may mean either.
    names = set(imported) - set(re.findall(r"(?:def |\.)(\w+)\(", code))
    linked = set()
    for literal in list(doctree.findall(nodes.literal)):
        mention = re.fullmatch(r"(mlpcourse\.)?((\w+)[.\w]*)(\(.*\))?", literal.astext())
        if not mention or not (mention[1] or mention[3] in names) or not isinstance(literal.parent, nodes.paragraph):
            continue
        if (key := (id(literal.parent.parent), mention[2])) not in linked:
            linked.add(key)
            target = {"refdomain": "py", "reftype": "obj", "reftarget": f"mlpcourse.{mention[2]}"}
            literal.replace_self(pending_xref("", literal.deepcopy(), refdoc=app.env.docname, **target))
