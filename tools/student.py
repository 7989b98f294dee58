"""Write the notebooks without their solutions into _build/student, with the package's wheel beside them."""

import argparse
import shutil
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tools import ROOT, chapters, copies, rules
from tools.translation import files


def main(arguments: list[str], root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="python make.py student", description=__doc__)
    parser.add_argument("chapter", nargs="*", help="a number or a name, such as 7 or mnist (default: all)")
    try:
        notebooks = [
            path.with_suffix(".ipynb") for path in chapters.sources(root, parser.parse_args(arguments).chapter)
        ]
    except ValueError as error:
        parser.error(str(error))
    if missing := [path.name for path in notebooks if not path.exists()]:
        parser.error(f"There is no {missing[0]} yet. `python make.py sync {missing[0][:2]}` makes it.")

    folder = root / "_build" / "student"
    # The chapters of earlier runs are renewed too, so that they link to the new ones.
    notebooks = [path for path in chapters.notebooks(root) if path in notebooks or (folder / path.name).exists()]
    rules.require_unanswered(notebooks)
    handout = copies.folder(root, {path.name: chapters.read(path) for path in notebooks}, solutions=False)
    kept = [name for name, notebook in handout.items() if not copies.write(notebook, folder / name)]
    [wheel] = WheelBuilder(str(root)).build(directory=str(folder), versions=["standard"])
    for language in files.languages(root)[1:]:
        shutil.copy(wheel, folder / language)  # a notebook's first cell looks for it in its own folder
    for name in kept:
        print(f"Kept {name}, which may hold somebody's work. Move it away before you hand out the folder.")
    print(f"Wrote {len(handout) - len(kept)} notebooks and the package into {folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
