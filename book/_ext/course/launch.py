"""The ways from a page to a running chapter: its notebook, the package's wheel, an archive of both, and Colab."""

import base64
import re
import zipfile
from html import escape
from pathlib import Path
from typing import Any

import nbformat
from hatchling.builders.wheel import WheelBuilder
from sphinx.application import Sphinx
from sphinx.config import Config

from course.languages import edition
from tools import chapters, colab, copies
from tools.translation import files
from tools.translation.edition import Edition, editions

ARCHIVE = "mlpcourse-notebooks"


def setup(app: Sphinx) -> None:
    app.connect("config-inited", configure, priority=100)
    app.connect("source-read", fill_in_pages)
    app.connect("html-page-context", add_links)
    app.connect("build-finished", add_downloads)


def configure(app: Sphinx, config: Config) -> None:
    """Give out only the course's chapters, and only as learner's copies."""
    root = Path(app.srcdir)
    config.include_patterns = [pattern for pattern in config.include_patterns if not pattern.startswith("chapters/")]
    config.include_patterns += [f"chapters/{path.name}" for path in chapters.notebooks(root)]
    # The theme's own buttons lead to the executed notebook, which shows every answer.
    config.html_copy_source = False
    options = config.html_theme_options
    options.update(use_download_button=False, launch_buttons={})
    options["repository_provider"] = "gitlab"  # the theme refuses a host that it cannot name, but links to none


def wheel_name(app: Sphinx) -> str:
    builder = WheelBuilder(str(app.srcdir))
    return f"{builder.artifact_project_id}-{builder.get_default_tag()}.whl"


def link(url: str, text: str, save_as: str = "") -> str:
    download = f' download="{escape(save_as)}"' if save_as else ""
    return f'<a href="{escape(url)}"{download}>{escape(text)}</a>'


def file_link(book: Edition, name: str, text: str) -> str:
    """All languages share the English book's files."""
    return link(f"{'../' * (1 + book.is_translation)}_downloads/{name}", text, name)


def add_links(app: Sphinx, pagename: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """Put the ways to run a chapter under its title."""
    if not pagename.startswith("chapters/"):
        return
    path, book = Path(app.srcdir, f"{pagename}.ipynb"), edition(app)
    # The link holds the notebook itself. From a page on the disk, a browser would display a linked one as text.
    data = base64.b64encode(nbformat.writes(colab.standalone(path, book)).encode()).decode()
    links = [link(f"data:application/octet-stream;base64,{data}", book.say("Download the notebook"), path.name)]
    if address := colab.places(book).get(f"{pagename}.ipynb"):
        links.insert(0, link(address, book.say("Open in Colab")))
    elif not app.config.html_theme_options["repository_url"]:
        links.append(file_link(book, wheel_name(app), book.say("Download the package")))
    links.append(link("../book/setup.html", book.say("How to run it")))
    context["body"] = context["body"].replace("</h1>", f'</h1>\n<p class="launch">{" ".join(links)}</p>', 1)


def fill_in_pages(app: Sphinx, docname: str, source: list[str]) -> None:
    """Write the downloads into the set-up page, and keep the passages that hold for the repository's setting."""
    if docname != "book/setup":
        return
    url, book = app.config.html_theme_options["repository_url"], edition(app)
    route = "github" if colab.places(book) else "git" if url else "wheel"
    passage = re.compile(r"<!-- if (.*?) -->\n(.*?)<!-- end -->\n", re.DOTALL)
    text = passage.sub(lambda match: match[2] if route in match[1].split() else "", source[0])

    links = [
        file_link(book, f"{ARCHIVE}.zip", book.say("Download all chapters")),
        file_link(book, wheel_name(app), book.say("Download the package")),
    ]
    source[0] = text.replace("<!-- downloads -->", f'<p class="launch">{" ".join(links)}</p>')


def add_downloads(app: Sphinx, error: Exception | None) -> None:
    if error or app.builder.name != "html" or edition(app).is_translation:
        return
    root, folder = Path(app.srcdir), Path(app.outdir, "_downloads")
    [wheel] = map(Path, WheelBuilder(str(root)).build(directory=str(folder), versions=["standard"]))
    course = {path.name: chapters.read(path) for path in chapters.notebooks(root)}
    with zipfile.ZipFile(folder / f"{ARCHIVE}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(wheel, f"{ARCHIVE}/{wheel.name}")
        for book in editions(root):
            readme = book.markdown(files.ARCHIVE_README, (root / files.ARCHIVE_README).read_text("utf-8"))
            name = f"README.{book.language}.md" if book.is_translation else "README.md"
            archive.writestr(f"{ARCHIVE}/{name}", readme.replace("{wheel}", wheel.name))
        for name, notebook in copies.folder(root, course).items():
            archive.writestr(f"{ARCHIVE}/{name}", nbformat.writes(notebook))
