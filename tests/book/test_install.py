"""A chapter, alone in an empty folder, installs the package by its first cell and then runs."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import types
import venv
from contextlib import nullcontext
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell
from packaging.requirements import Requirement

from tools import ROOT, chapters, colab, install_cell
from tools.translation.edition import Edition

# Colab as far as the cell can see it. The upload has the name that a browser gives a second download.
COLAB = """
import shutil, sys, types
sys.modules["google.colab"] = types.ModuleType("google.colab")
sys.modules["google.colab.files"] = files = types.ModuleType("google.colab.files")
files.upload = lambda: shutil.copy({wheel!r}, {name!r})
"""

PROOF = """
import sys
from pathlib import Path
import mlpcourse
from mlpcourse.datasets import DATA
assert Path(mlpcourse.__file__).is_relative_to(sys.prefix) and DATA.is_relative_to(sys.prefix), mlpcourse.__file__
assert sorted(path.relative_to(DATA).as_posix() for path in DATA.rglob("*") if path.is_file()) == {files!r}
assert mlpcourse.mnist().train.x.shape == (50_000, 784) and mlpcourse.spambase().train.x.shape[1] == 57
"""

EXECUTE = """
import nbclient, nbformat
notebook = nbformat.read("chapter.ipynb", 4)
nbformat.write(nbclient.execute(notebook, startup_timeout=300), "chapter.ipynb")
"""


@pytest.fixture
def bare_python(tmp_path):
    """A new environment that, like Colab's, has the libraries but not the course. They are links, to save 6 GB."""
    home, libraries = tmp_path / "environment", tmp_path / "libraries"
    venv.create(home, symlinks=os.name != "nt")
    libraries.mkdir()
    try:
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "mlpcourse" not in entry.name:
                (libraries / entry.name).symlink_to(entry, target_is_directory=entry.is_dir())
    except OSError:
        pytest.skip("This user may not make symbolic links.")
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    Path(paths["purelib"], "libraries.pth").write_text(f"{libraries}\n")
    return shutil.which("python", path=paths["scripts"])


def run_alone(python, folder, cell, preamble=""):
    """Run a learner's copy of the first chapter with this install cell. Return what that cell printed."""
    notebook = colab.standalone(chapters.notebooks(ROOT)[0], Edition(ROOT))
    chapters.code_cells(notebook)[0].source = preamble + cell
    folder.mkdir()
    return run_in(python, folder, notebook)


def run_in(python, folder, notebook):
    data = sorted(path.relative_to(ROOT / "data").as_posix() for path in (ROOT / "data").rglob("*") if path.is_file())
    notebook.cells.append(new_code_cell(PROOF.format(files=data)))
    chapters.write(notebook, folder / "chapter.ipynb")

    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "JUPYTER_PATH")}
    variables |= {"JUPYTER_DATA_DIR": str(folder.parent / "jupyter"), "XDG_CACHE_HOME": str(folder.parent / "cache")}
    # pip may fetch nothing, so it builds with the hatchling at hand. For that option, 0 is how it spells "on".
    variables |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    result = subprocess.run([python, "-c", EXECUTE], cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return chapters.output_text(chapters.code_cells(chapters.read(folder / "chapter.ipynb"))[0])


def test_from_the_books_wheel_uploaded_to_colab(bare_python, html, tmp_path):
    [wheel] = html.glob("_downloads/*.whl")
    upload = COLAB.format(wheel=str(wheel), name=f"{wheel.stem} (1).whl")
    printed = run_alone(bare_python, tmp_path / "alone", install_cell.code("", "main"), upload)
    assert "choose it here" in printed and "Installing mlpcourse" in printed


def test_from_the_books_archive(bare_python, html, tmp_path):
    shutil.unpack_archive(*html.glob("_downloads/*.zip"), tmp_path / "unpacked")
    [first] = tmp_path.glob("unpacked/*/01_*.ipynb")
    notebook = chapters.read(first)
    install_cell.fill(notebook, install_cell.code("", "main"))  # a published course would ask its repository
    assert "Successfully installed mlpcourse" in run_in(bare_python, first.parent, notebook)


def test_from_a_git_url(bare_python, tmp_path):
    if shutil.which("git") is None:
        pytest.skip("git is not installed.")
    clone = tmp_path / "repository"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".git", ".venv", "_build", "work", ".*_cache", "*.ipynb")
    )
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-b", "trunk"], ["add", "."], ["commit", "-m", "Add the course"]):
        subprocess.run([*git, *arguments], cwd=clone, check=True, capture_output=True)
    printed = run_alone(bare_python, tmp_path / "alone", install_cell.code(clone.as_uri(), "trunk"))
    assert "Successfully installed mlpcourse" in printed and "already satisfied" not in printed


@pytest.fixture
def pip(monkeypatch, tmp_path):
    """The calls to a pip that always fails, from an empty folder."""
    calls, start = [], subprocess.Popen

    def fail(command, **options):
        calls.append(command)
        return start([sys.executable, "-c", "raise SystemExit('No space left on device')"], **options)

    monkeypatch.setattr(subprocess, "Popen", fail)
    monkeypatch.chdir(tmp_path)
    return calls


@pytest.mark.parametrize("url", ["", "https://example.invalid/owner/course"])
def test_the_cell_does_nothing_where_the_package_imports(pip, capsys, url):
    names = {}
    exec(install_cell.code(url, "main"), names)
    assert pip == [] and capsys.readouterr() == ("", "")
    assert set(names) == {"__builtins__", "install_course"}


@pytest.mark.parametrize("in_colab", [False, True])
def test_without_a_wheel_the_cell_asks_for_one_and_never_for_the_bare_name(pip, monkeypatch, in_colab):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    if in_colab:  # where the reader cancels the upload
        for name in ("google.colab", "google.colab.files"):
            monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(upload=dict))
    # To an ImportError, Colab would add the advice to install the name with pip.
    with pytest.raises(FileNotFoundError, match="Download the .whl file .* not on PyPI") as raised:
        exec(install_cell.code("", "main"), {})
    assert pip == [] and ("run this cell again" in str(raised.value)) == in_colab


def test_a_wheel_beside_the_notebook_is_used_and_pips_failure_is_shown(pip, monkeypatch, tmp_path, capsys):
    # A clone of the repository in the notebook's folder looks like a package, but has no origin.
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: importlib.machinery.ModuleSpec(name, None))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("mlpcourse-1.2-py3-none-any(2).whl").touch()
    with pytest.raises(RuntimeError, match="pip could not install"):
        exec(install_cell.code("", "main"), {})
    [command] = pip
    assert command[0] == sys.executable and "No space left" in capsys.readouterr().out
    assert Path(command[-1]).name == "mlpcourse-1.2-py3-none-any.whl"


def test_pips_progress_shows_while_it_works(monkeypatch):
    def pip_lines():
        yield "Downloading torch (900 MB)\n"
        assert "Downloading torch" in printed[-1]

    pip, printed = types.SimpleNamespace(stdout=pip_lines(), returncode=0), []
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    monkeypatch.setattr(subprocess, "Popen", lambda *arguments, **options: nullcontext(pip))
    exec(install_cell.code("https://example.invalid/a", "main"), {"print": lambda text, **_: printed.append(text)})
    assert len(printed) == 2


def test_ruff_leaves_the_cell_alone_whatever_the_address(tmp_path):
    urls = ["", *(f"https://example.invalid/{'a' * length}" for length in range(130)), 'file:///my "课程" {1}']
    for number, url in enumerate(urls):
        (tmp_path / f"cell_{number}.py").write_text(install_cell.code(url, "main") + "\n", "utf-8")
    for action in (["format", "--diff"], ["check"]):
        command = [sys.executable, "-m", "ruff", *action, "--no-cache", "--config", ROOT / "chapters/ruff.toml", "."]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(("name", "version"), [("torch", "2.9.1"), ("torch", "2.10.0+cu128"), ("torchvision", "0.24")])
def test_the_pytorch_of_a_hosted_notebook_is_not_replaced(name, version):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    [wanted] = [each for each in map(Requirement, settings["project"]["dependencies"]) if each.name == name]
    assert version in wanted.specifier
