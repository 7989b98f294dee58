"""The real book, built once, and a course of one small chapter that tests may spoil."""

import functools
import os
import re
import shutil
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tools import ROOT, browser, build, sync

OPENING = """\
# %% [markdown]
# # A model chapter
#
# It links to [its summary](#Summary) and to [a section](01_model.ipynb#Lines,-drawn), and has maths: $x^2$.

# %% tags=["setup"]

# %%
from mlpcourse import plots

score = 0.91
print(f"accuracy ≈ {score}")
print("rows:", 720)

# %% tags=["claims"]
# @title Checks of the text
from mlpcourse import claims

with claims() as claim:
    hidden_bound = 0.95
    claim("accuracy", score, 0.9, hidden_bound)

# %% [markdown]
# ## Lines, drawn

# %%
import matplotlib.pyplot as plt

for slope in range(5):
    plt.figure(figsize=(1, 1)).gca().plot([0, slope])
    plots.show(f'A "straight" line of <slope> {slope}.')

# %% [markdown]
# ## Summary
#
# ## Further reading
#
# See [the
# glossary](../book/glossary.md#Terms).
#
# ## Exercises
#
# Replace each `...` with your answer. A
# worked solution is folded under each exercise. Good luck.
"""

EXERCISE = """
# %% [markdown]
# ### Exercise 1.N: A title (core)

# %% tags=["exercise"]
answer_N = ...

# %% [markdown] tags=["solution"]
# <details><summary>Worked solution</summary>
#
# The secret reasoning.
#
# </details>

# %% tags=["solution", "hide-cell"] cellView="form" jupyter={"source_hidden": true}
# @title Solution
secret_N = N
print("The secret costs $", secret_N, "or $", 2 * secret_N)
"""

MENU = """\
format: jb-book
root: book/index
chapters:
  - file: book/setup
  - glob: chapters/*
  - file: book/notation
  - file: book/glossary
"""


@pytest.fixture(scope="session")
def model_course(tmp_path_factory):
    root = tmp_path_factory.mktemp("course")
    for folder in ("book/_ext", "book/_static", "book/archive"):
        shutil.copytree(ROOT / folder, root / folder)
    for folder in ("chapters", "mlpcourse"):
        (root / folder).mkdir()
    for file in ("book/setup.md", "book/notation.md", "chapters/jupytext.toml", "conftest.py", "nbval.cfg"):
        shutil.copy(ROOT / file, root / file)
    settings = (ROOT / "_config.yml").read_text("utf-8")
    for name, text in {
        "_config.yml": re.sub(r"(?m)^  url: .*\n  branch: .*", '  url: ""\n  branch: main', settings),
        "_toc.yml": MENU,
        "pyproject.toml": '[project]\nname = "mlpcourse"\nversion = "1.2"\nrequires-python = ">=3.11"\n',
        "mlpcourse/__init__.py": "",
        "book/index.md": "# Welcome\n\n[A model chapter](../chapters/01_model.ipynb)\n",
        "book/glossary.md": "# Glossary\n\n## Terms\n\n[Line](../chapters/01_model.ipynb#Summary), [home](index.md)\n",
        "chapters/01_model.py": OPENING + "".join(EXERCISE.replace("N", str(n)) for n in range(1, 7)),
    }.items():
        (root / name).write_text(text, "utf-8")
    assert sync.main([], root) == 0
    return root


@pytest.fixture
def course(model_course, tmp_path):
    """A copy of the small course, in a folder whose name is awkward for a shell or a URL."""
    return shutil.copytree(model_course, tmp_path / "my cöurse")


@pytest.fixture
def git(course):
    """Runs git in the small course, which is now a clone of the repository `origin` beside it."""
    if shutil.which("git") is None:
        pytest.skip("git is not installed.")

    def run(*arguments, folder=course, check=True):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *settings, *arguments], cwd=folder, check=check, capture_output=True, text=True)

    for file in (".gitignore", ".gitattributes"):
        shutil.copy(ROOT / file, course)
    origin = course.rename(course.with_name("origin"))
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add the course"]):
        run(*arguments, folder=origin)
    run("clone", origin, course, folder=origin)
    return run


@pytest.fixture(scope="session")
def html(tmp_path_factory):
    try:
        return build.build(ROOT, tmp_path_factory.mktemp("book"))
    except SystemExit:
        pytest.fail("The book does not build cleanly. `python make.py book` shows why.", pytrace=False)


@pytest.fixture(scope="module")
def site(html):
    """The book's address on a local server, under a sub-path as on GitHub Pages."""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=html.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{html.name}/"
        server.shutdown()


@pytest.fixture(scope="session")
def needs_browser():
    if browser.find() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(browser.NO_BROWSER)


@pytest.fixture(scope="module")
def chromium(needs_browser):
    # Playwright keeps an event loop running, which must be gone before another module starts a kernel.
    with browser.launch() as launched:
        yield launched
