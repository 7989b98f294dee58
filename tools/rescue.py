"""Telling the course's own chapters from the work that a learner has typed into chapters/.

That work may be in a notebook, in its source, in a git stash, or in one side of a git conflict. Nothing here changes
chapters/ or the repository.
"""

import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from tools import chapters, copies, rules
from tools.translation.edition import Edition

_CONFLICT = re.compile(rb"^<{7} ", re.M)


def course(root: Path) -> dict[str, NotebookNode]:
    """The chapters as the course has them, by file name. One that exists only with answers in it is left out."""
    found = {}
    for source in chapters.sources(root):
        name = source.with_suffix(".ipynb").name
        on_disk = _read(root, None, name)
        if on_disk and not _holds_work(on_disk):
            found[name] = on_disk
            continue
        versions = [*(_read(root, commit, name) for commit in ("MERGE_HEAD", "HEAD", "@{upstream}")), on_disk]
        if usable := [notebook for notebook in versions if notebook and not rules.answered(notebook)]:
            found[name] = usable[0]
    return found


def copy_work(root: Path, course: Mapping[str, NotebookNode], folder: Path) -> list[Path]:
    """Copy into `folder` each piece of work that has not been copied before, and return the new files."""
    record, places, written = folder / ".rescued", copies.folder_places(root, course), []
    done = record.read_text("utf-8").split() if record.exists() else []
    for name, notebook in _work(root):
        digest = chapters.digest(chapters.written_cells(notebook))
        if digest in done or (name in course and chapters.same_text(notebook, course[name])):
            continue
        copy, path = copies.with_work(notebook, name, places, Edition(root)), folder / name
        if not copies.write(copy, path):
            copies.write(copy, path := chapters.unused_name(path, "old"))
        written.append(path)
        done.append(digest)
        chapters.replace_text(record, "\n".join(done))
    return written


def blocks_updates(root: Path) -> bool:
    """Whether a chapter has changes that would stop `git pull`."""
    return bool(_git(root, "status", "--porcelain", "--untracked-files=no", "--", "chapters"))


def _work(root: Path) -> Iterator[tuple[str, NotebookNode]]:
    """Each version of a notebook that somebody has typed in, newest first."""
    conflicts = _changed(root, "--diff-filter=U")
    stems: dict[str | None, set[str]] = {
        None: {path.stem for path in [*chapters.sources(root), *chapters.strays(root)]},
        ":3": conflicts,
        ":2": conflicts,
    }
    for stash in _git(root, "stash", "list", "--format=%H").decode().split():
        stems[stash] = _changed(root, f"{stash}^", stash)
    for revision in stems:
        for stem in sorted(stems[revision]):
            name = f"{stem}.ipynb"
            notebook, source = _read(root, revision, name), _read(root, revision, f"{stem}.py")
            if notebook and _holds_work(notebook):
                yield name, notebook
            if source and (notebook is None or _has_own_edits(source, notebook)):
                yield name, source


def _holds_work(notebook: NotebookNode) -> bool:
    return chapters.is_edited(notebook) or bool(rules.answered(notebook))


def _has_own_edits(source: NotebookNode, notebook: NotebookNode) -> bool:
    """Whether a source has text that its notebook lacks, and did not have at the last `sync` either."""
    synced = {cell.get("id") for cell in notebook.cells}
    is_new = any(cell.id not in synced for cell in chapters.written_cells(source))
    return is_new and not chapters.same_text(source, notebook)


def _read(root: Path, revision: str | None, name: str) -> NotebookNode | None:
    """A notebook or a source, from git or from the disk, or None if it is missing or unreadable."""
    with suppress(OSError, ValueError):
        path = f"./chapters/{name}"
        data = _git(root, "show", f"{revision}:{path}") if revision else (root / path).read_bytes()
        if data and not _CONFLICT.search(data):
            return chapters.loads(data) if name.endswith(".ipynb") else chapters.loads_source(data)
    return None


def _changed(root: Path, *arguments: str) -> set[str]:
    names = _git(root, "diff", "--name-only", "-z", *arguments, "--", "chapters/*.py", "chapters/*.ipynb")
    return {Path(name).stem for name in names.decode(errors="replace").split("\0") if name}


def _git(root: Path, *arguments: str) -> bytes:
    """What git prints, which is nothing without git or without a repository."""
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True).stdout
    except FileNotFoundError:
        return b""
