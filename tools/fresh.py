"""Put a new copy of a chapter into the folder work. The copy that you have worked in is kept, under another name."""

import argparse
import sys
from pathlib import Path

from tools import ROOT, chapters, copies, work
from tools.translation import files
from tools.translation.edition import Edition


def main(arguments: list[str], root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(prog="python make.py fresh", description=__doc__)
    parser.add_argument("chapter", nargs="+", help="a number or a name, such as 7 or mnist")
    parser.add_argument(
        "--language", choices=files.languages(root), default=files.ENGLISH, help="zh for the Chinese copy"
    )
    options = parser.parse_args(arguments)
    try:
        folder = Edition(root, options.language).folder
        names = [f"{folder}{source.stem}.ipynb" for source in chapters.sources(root, options.chapter)]
    except ValueError as error:
        parser.error(str(error))

    notebooks = work.fresh_copies(root)
    for name in filter(notebooks.__contains__, names):
        path = root / "work" / name
        if path.exists() and not copies.is_untouched(path):
            print(f"Your work is kept as work/{folder}{path.rename(chapters.unused_name(path, 'old')).name}.")
        copies.write(notebooks[name], path)
        print(f"work/{name} is a new copy. If it is open in JupyterLab, choose File > Reload Notebook from Disk.")
    return int(any(name not in notebooks for name in names))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
