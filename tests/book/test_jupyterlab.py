"""The learner's copy of the small course in a real JupyterLab, started as `python make.py lab` starts it."""

import json
import os
import subprocess
import sys
import time

import pytest
from nbformat.v4 import new_code_cell, new_output
from playwright.sync_api import expect

from tools import ROOT, chapters, work
from tools.translation import files

START = "import pathlib, sys; from tools import work; work.main(sys.argv[2:], pathlib.Path(sys.argv[1]))"
PATIENCE = 120_000  # a kernel starts slowly on a busy computer


@pytest.fixture
def open_notebook(course, chromium, tmp_path):
    """Opens a file of work/ in a window that is tall enough to draw all its cells."""
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    variables = os.environ | {name: str(tmp_path / name) for name in folders}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"]
    # JupyterLab would otherwise ask the internet for news, updates and extensions.
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen([sys.executable, "-c", START, course, *options], cwd=ROOT, env=variables)
    try:
        deadline = time.monotonic() + PATIENCE / 1000
        while not list(tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start."
            time.sleep(0.2)
        settings = json.loads(next(tmp_path.glob("JUPYTER_RUNTIME_DIR/jpserver-*.json")).read_text("utf-8"))
        with chromium.new_context(viewport={"width": 1200, "height": 5000}) as context:
            context.set_default_timeout(PATIENCE)
            page = context.new_page()

            def open_file(name):
                page.goto(f"{settings['url']}lab/tree/{name}?token={settings['token']}")
                page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel")
                page.get_by_text("| Idle").wait_for()
                return page

            yield open_file
    finally:
        server.terminate()
        server.wait()


def command(page, name):
    page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)


def test_a_link_leads_to_a_translated_heading(course, request):
    path = files.path_of(course, "zh", "chapters/01_model.ipynb")
    path.parent.mkdir(parents=True)
    (course / "translations/zh/interface.toml").touch()
    path.write_text(files.entry("## Lines, drawn", "## 画直线"), "utf-8")
    page = request.getfixturevalue("open_notebook")("zh/01_model.ipynb")
    page.set_viewport_size({"width": 1200, "height": 400})
    heading = page.locator(".jp-Notebook h2", has_text="画直线")
    expect(heading).not_to_be_in_viewport()
    page.get_by_role("link", name="a section").click()
    expect(heading).to_be_in_viewport(timeout=PATIENCE)


def test_nothing_of_a_solution_shows_after_run_all_until_it_is_opened(open_notebook):
    page = open_notebook("01_model.ipynb")
    notebook = page.locator(".jp-Notebook")
    expect(notebook).to_contain_text("Exercise 1.6", timeout=PATIENCE)
    assert "rows: 720" not in notebook.inner_text()

    command(page, "notebook:run-all-cells")
    expect(notebook).to_contain_text("rows: 720", timeout=PATIENCE)
    shown = notebook.inner_text()
    assert "secret" not in shown and "hidden_bound" not in shown and "importlib" not in shown
    assert "Checks of the text" in shown

    page.locator("summary", has_text="The solution's code").nth(2).click()
    expect(page.locator("details").get_by_text("The secret costs $ 3 or $ 6")).to_be_visible()
    assert "secret_3 = 3" in notebook.inner_text() and "secret_4" not in notebook.inner_text()

    page.get_by_role("link", name="the glossary").click()
    expect(page.get_by_role("heading", name="Terms")).to_be_visible(timeout=PATIENCE)


@pytest.mark.parametrize("trusted", [True, False])
def test_a_live_lab_does_not_vanish_on_reload(course, open_notebook, trusted):
    work.update(course)
    notebook = chapters.read(path := course / "work/01_model.ipynb")
    notebook.cells = [new_code_cell('from mlpcourse import show_lab\nshow_lab("backprop", live=True)')]
    if not trusted:  # as in any notebook that came with outputs
        notebook.cells.append(new_code_cell(outputs=[new_output("display_data", {"text/html": "<b>Old</b>"})]))
    chapters.write(notebook, path)

    page = open_notebook(path.name)
    button, still = page.frame_locator("iframe").get_by_role("button", name="Next"), page.get_by_alt_text("lab")
    command(page, "notebook:run-cell")
    expect(button).to_be_visible(timeout=PATIENCE)
    expect(still).to_be_hidden()
    command(page, "docmanager:save")
    page = open_notebook(path.name)
    if trusted:
        expect(button).to_be_visible(timeout=PATIENCE)
    else:
        expect(still).to_be_visible(timeout=PATIENCE)
        expect(page.locator(".jp-OutputArea").get_by_text("Run this cell again")).to_be_visible()
