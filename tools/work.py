"""Open your own copies of the chapters, in the folder work, in JupyterLab. Other options go to JupyterLab."""

import argparse
import sys
from pathlib import Path

from jupyterlab import labapp
from nbformat import NotebookNode

from tools import ROOT, chapters, copies, rescue


def main(arguments: list[str], root: Path = ROOT) -> None:
    parser = argparse.ArgumentParser(prog="python make.py lab", description=__doc__, allow_abbrev=False)
    _, options = parser.parse_known_args(arguments)
    update(root)
    print(f"Opening {root / 'work'} in JupyterLab. Press Ctrl-C here to stop it.", flush=True)
    # With work/ as its root, JupyterLab cannot open the course's own files, nor restore their tabs from an earlier day.
    # Its log would push the messages above off the screen.
    labapp.main(argv=[f"--ServerApp.root_dir={root / 'work'}", "--ServerApp.log_level=WARN", *options])


def update(root: Path) -> None:
    """Bring work/ up to date without replacing any work, and say what the learner needs to know."""
    folder = root / "work"
    for name, notebook in fresh_copies(root).items():
        path = folder / name
        changed = path.parent.name != "reference" and path.exists() and not copies.is_copy_of(path, notebook)
        written = copies.write(notebook, path)
        if changed and written:
            print(f"{name} has changed. You had not worked in it, so you now have the new version.")
        elif changed:
            command = f"python make.py fresh {path.name[:2]}" + f" --language {path.parent.name}" * ("/" in name)
            print(f"{name} has changed. Your copy is as you left it. For a new one: {command}")


def fresh_copies(root: Path) -> dict[str, NotebookNode]:
    """New copies of the course's notebooks, once any work in chapters/ is safe in work/."""
    course = rescue.course(root)
    (root / "work").mkdir(exist_ok=True)
    for path in rescue.copy_work(root, course, root / "work"):
        print(f"Work that was typed into chapters/ is now also in work/{path.name}.")
    for source in chapters.sources(root):
        if f"{source.stem}.ipynb" not in course:
            print(f"No new copy of {source.stem} can be made: its notebook is missing, damaged or answered.")
    if rescue.blocks_updates(root):
        print("Files in chapters/ have been changed, which can stop `git pull`. Unless you are editing the course,")
        print("run `git reset` and then `git stash`. That restores those files, and git keeps your changes.")
    return copies.folder(root, course)


if __name__ == "__main__":
    main(sys.argv[1:])
