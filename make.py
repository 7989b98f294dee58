"""Build, test and run the course. The first command creates .venv and installs what is needed."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 (this script is what tells the owner of an older Python)
    sys.exit(f"The course needs Python 3.11 or later, and this is Python {sys.version.split()[0]}.")

import tomllib

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
# UTF-8 mode makes all systems alike. It is off only where it could not spell this folder, such as one named in GBK.
UTF8_MODE = {"PYTHONUTF8": "1" if os.fsencode(ROOT).decode(errors="ignore").encode() == os.fsencode(ROOT) else "0"}

# Each command: its help, and its steps as arguments to the environment's Python.
COMMANDS = {
    "book": ("build the HTML book, in English and Chinese, into _build/html", ["-m tools.build"]),
    "test": (
        "run ruff, mypy, the unit tests and every chapter",
        ["-m ruff check", "-m ruff format --check", "-m mypy", "-m pytest", "-m pytest --nbval chapters/"],
    ),
    "lab": ("open your own copies of the chapters, in work/, in JupyterLab", ["-m tools.work"]),
    "fresh": ("put a new copy of a chapter into work/, and keep the old one", ["-m tools.fresh"]),
    "edit": (
        "for authors: open the chapters themselves in JupyterLab",
        ["-m jupyterlab --FileContentsManager.preferred_dir=chapters"],
    ),
    "sync": ("execute the sources of chapters and rewrite their notebooks", ["-m tools.sync"]),
    "translations": ("for translators: list the passages that have no current translation", ["-m tools.translation"]),
    "labs": ("regenerate the data and the still pictures of the book's labs", ["-m tools.labs"]),
    "pdf": ("print the whole book to _build/mlpcourse.pdf", ["-m tools.pdf"]),
    "student": ("write notebooks without solutions into _build/student", ["-m tools.student"]),
    "slides": ("write a PowerPoint deck for each chapter into _build/slides", ["-m tools.slides"]),
    "assignments": ("for instructors: write the assignments' starters", ["-m tools.assignments.starters"]),
    "grade": ("for instructors: grade a folder or a zip of submissions", ["-m tools.assignments.grade"]),
}
# Only these install the extra `teach`, which a learner does not need.
TEACHING = {"test", "assignments", "grade", "slides"}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python make.py", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, (summary, steps) in COMMANDS.items():
        # A command of one step hands its options, --help included, to that step.
        commands.add_parser(name, help=summary, description=summary, add_help=len(steps) > 1)
    parsed, options = parser.parse_known_args(arguments)
    steps = COMMANDS[parsed.command][1]
    if options and len(steps) > 1:
        parser.error(f"{parsed.command} takes no options")

    prepare(teach=parsed.command in TEACHING)
    for step in steps:
        if len(steps) > 1:
            print(f"\n== python {step}", flush=True)
        if status := run(*step.split(), *options):
            return status
    return 0


def python() -> Path:
    return VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def run(*arguments: str) -> int:
    """Run the environment's Python as if the environment were activated, and return its exit status."""
    path = os.pathsep.join([str(python().parent), os.environ.get("PATH", "")])
    variables = os.environ | UTF8_MODE | {"PATH": path, "VIRTUAL_ENV": str(VENV)}
    with subprocess.Popen([python(), *arguments], cwd=ROOT, env=variables) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                continue  # the child got the Ctrl-C too, and decides: JupyterLab asks before it quits


def prepare(teach: bool) -> None:
    """Bring .venv up to date. The stamp is written last, so an environment without one is unfinished."""
    stamp, wanted = VENV / "installed.txt", fingerprint() + " teach" * teach

    def installed() -> str:
        return stamp.read_text() if made_by_this_python() and stamp.exists() else ""

    if installed().startswith(wanted):
        return
    with locked(ROOT / ".venv.lock"):
        found = installed()
        if found.startswith(wanted):  # another run did it while this one waited
            return
        print("Installing the course into .venv. The first time, this takes a few minutes.", flush=True)
        install = ["-m", "pip", "install", "--disable-pip-version-check", "-r", "requirements.txt"]
        install += ["-e", ".[teach]"] * teach
        if not found:
            create_environment()
        elif run(*install, "--dry-run", "--quiet"):  # a working environment must survive an update tried offline
            sys.exit("The install did not start; pip says why above. Run the same command again to retry.")
        stamp.unlink(missing_ok=True)
        if run(*install):
            sys.exit("The install did not finish; pip says why above. Run the same command again to retry.")
        make_path_relative()
        stamp.write_text(wanted)


def made_by_this_python() -> bool:
    """Whether the environment starts, and rests on the Python that is running this script."""
    question = "import os, sys; print([sys.version, os.fsencode(os.path.realpath(sys.base_prefix))])"
    try:
        answer = subprocess.run([python(), "-c", question], cwd=VENV, capture_output=True).stdout
    except OSError:
        return False
    return answer.strip() == str([sys.version, os.fsencode(os.path.realpath(sys.base_prefix))]).encode()


def fingerprint() -> str:
    """A digest of all that decides what is installed. It holds the checkout's path, which the install points to."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = (ROOT / "requirements.txt").read_text("utf-8")
    wanted = [os.fsencode(ROOT), requirements, settings.get("dependencies"), settings.get("optional-dependencies")]
    return hashlib.sha256(repr(wanted).encode()).hexdigest()


def create_environment() -> None:
    maker = Path(sys.executable)
    if maker.is_relative_to(VENV):  # it is about to be deleted
        maker = maker.resolve()
    if any(VENV.glob("*")):
        print("The old .venv is unfinished or belongs to another Python, so it is replaced.", flush=True)
        try:
            if not VENV.is_symlink():
                (VENV / "installed.txt").unlink(missing_ok=True)  # first, in case the rest is interrupted
            shutil.rmtree(VENV)  # which refuses a link, whose target may be an environment for other things
        except OSError as error:
            sys.exit(f"Could not remove .venv ({error}). Close the programs that use it, delete it, and try again.")
    if subprocess.run([maker, "-m", "venv", VENV], env=os.environ | UTF8_MODE).returncode:
        sys.exit("Python could not create .venv. On Debian and Ubuntu, install the package python3-venv first.")


def make_path_relative() -> None:
    """Rewrite the install's pointer to this folder as ../../.., which every encoding reads alike.

    It is written as UTF-8, but Python 3.11 reads it in the system's encoding, and does not start if that fails.
    """
    for file in [*VENV.glob("lib/*/site-packages/*.pth"), *VENV.glob("Lib/site-packages/*.pth")]:
        if file.read_bytes().strip() in (os.fsencode(ROOT), str(ROOT).encode(errors="replace")):
            file.write_text(os.path.relpath(ROOT, file.parent))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock that the system releases however this process ends."""
    with path.open("a") as file:
        waiting = False
        while not try_lock(file.fileno()):
            if not waiting:
                print("Waiting for another run to finish installing.", flush=True)
            waiting = True
            time.sleep(0.5)
        yield


def try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
