"""The copies of the chapters that Colab opens.

Colab opens a notebook from a repository on GitHub, and from nowhere else. The chapters themselves would show every
result and every solution's output, so a course on GitHub also commits its learner's copies.
"""

from pathlib import Path

from nbformat import NotebookNode

from tools import chapters, copies, install_cell
from tools.translation.edition import Edition, editions

FOLDER = "colab"


def places(book: Edition) -> dict[str, str]:
    """The web address of each chapter and each page. There are none unless the repository is on GitHub."""
    root = book.root
    url, branch = install_cell.repository(root)
    if not url.startswith("https://github.com/"):
        return {}
    files = f"{url.removesuffix('.git')}/blob/{branch}"
    in_colab = files.replace("https://github.com/", "https://colab.research.google.com/github/", 1)
    pages = {f"book/{path.name}": f"{files}/book/{path.name}" for path in (root / "book").glob("*.md")}
    return pages | {
        f"chapters/{path.name}": f"{in_colab}/{FOLDER}/{book.folder}{path.name}" for path in chapters.notebooks(root)
    }


def standalone(path: Path, book: Edition) -> NotebookNode:
    """The learner's copy of the chapter at `path`, for use with no other file beside it."""
    return copies.for_learner(chapters.read(path), path.name, places(book), book)


def outdated(path: Path) -> dict[Path, NotebookNode]:
    """The copies of the chapter at `path` that Colab needs and lacks, by their paths."""
    root = path.parents[1]
    if f"chapters/{path.name}" not in places(Edition(root)):
        return {}
    wanted = {root / FOLDER / book.folder / path.name: standalone(path, book) for book in editions(root)}
    return {
        copy: notebook
        for copy, notebook in wanted.items()
        if not (copy.exists() and copies.is_untouched(copy) and copies.is_copy_of(copy, notebook))
    }


def renew(path: Path) -> bool:
    """Bring those copies up to date, and say whether one changed."""
    changed = False
    for copy, notebook in outdated(path).items():
        if copies.write(notebook, copy):
            changed = True
        else:
            name = copy.relative_to(path.parents[1]).as_posix()
            print(f"Kept {name}, which somebody has worked in. Move it away, and run the command again.")
    return changed
