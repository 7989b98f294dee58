"""Build the HTML book into _build/html, in each language, from the committed outputs. A warning is an error."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

from tools import ROOT, chapters, colab, install_cell, rules
from tools.translation.edition import Edition, editions

_JUPYTER_BOOK = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
_LOCALES = {"zh": "zh_CN"}  # as Sphinx names them


def main(arguments: list[str], root: Path = ROOT) -> int:
    argparse.ArgumentParser(prog="python make.py book", description=__doc__).parse_args(arguments)
    rules.require_unanswered(chapters.notebooks(root))  # before anything is rewritten
    for path in chapters.strays(root):
        print(f"chapters/{path.name} is left out, because book/index.md does not list it as a chapter.")
    if changed := renew_install_cells(root):
        print(f"The first cell of {len(changed)} chapters now follows the repository in _config.yml. Commit them.")
    if renewed := [path for path in chapters.notebooks(root) if colab.renew(path)]:
        print(f"Wrote the copies of {len(renewed)} chapters that Colab opens into {colab.FOLDER}/. Commit them.")
    html = build(root, root)
    print(f"The book is built. Open {(html / 'index.html').as_uri()}")
    return 0


def build(root: Path, output: Path) -> Path:
    """Build the book at `root` into `output`/_build/html, with a folder for each translation, and return its path."""
    rules.require_unanswered(chapters.notebooks(root))
    print("Building the book.", flush=True)
    html, books = output / "_build" / "html", editions(root)
    # Sphinx would keep the pages of removed chapters, and would not repeat the warnings of unchanged ones.
    shutil.rmtree(html, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        built = list(pool.map(lambda book: _run_sphinx(book, Path(scratch, book.language)), books))
        for book, (pages, _) in zip(books, built):
            if pages.exists():  # also after a warning, for the author to look at
                shutil.copytree(pages, html / book.folder)
    if not all(clean for _, clean in built):
        sys.exit("The book did not build cleanly: see above.")
    return html


def _run_sphinx(book: Edition, folder: Path) -> tuple[Path, bool]:
    """Build one language in an empty folder. Return its pages, and whether there was no warning."""
    settings, menu = (yaml.safe_load((book.root / name).read_text("utf-8")) for name in ("_config.yml", "_toc.yml"))
    settings["title"] = book.say(settings["title"])
    settings["sphinx"]["config"]["language"] = _LOCALES.get(book.language, book.language)
    extensions = settings["sphinx"]["local_extensions"]  # their paths start from the settings' folder, which changes
    extensions.update({name: str(book.root / path) for name, path in extensions.items()})
    for part in menu.get("parts", []):
        part["caption"] = book.say(part["caption"])
    folder.mkdir()
    options = ["--path-output", str(folder), "--warningiserror", "--nitpick", "--keep-going", "--quiet"]
    for name, content in {"config": settings, "toc": menu}.items():
        (folder / f"{name}.yml").write_text(yaml.safe_dump(content), "utf-8")
        options += [f"--{name}", str(folder / f"{name}.yml")]
    # Its standard output is advice, which announces success even after warnings.
    result = subprocess.run([*_JUPYTER_BOOK, "build", str(book.root), *options], stdout=subprocess.DEVNULL)
    return folder / "_build" / "html", result.returncode == 0


def renew_install_cells(root: Path) -> list[Path]:
    """Make each chapter's first cell follow _config.yml, touching nothing else. Return the notebooks that changed.

    Colab opens a notebook from the repository and not from the book, so the committed files must hold the URL.
    """
    code, changed = install_cell.code(*install_cell.repository(root)), []
    for source in chapters.sources(root):
        path = source.with_suffix(".ipynb")
        if not path.exists():
            print(f"{source.name} is left out until `python make.py sync {source.stem[:2]}` has made its notebook.")
            continue
        notebook = chapters.read(path)
        try:
            if install_cell.fill(notebook, code):
                install_cell.fill_source(source, code)
                chapters.write(notebook, path)
                changed.append(path)
        except ValueError as error:
            sys.exit(f"{source.name}: {error}")
    return changed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
