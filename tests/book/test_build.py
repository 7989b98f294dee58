"""What the built pages hold. These tests need no browser."""

import base64
import functools
import shutil
import zipfile
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import pytest
from bs4 import BeautifulSoup

import mlpcourse
from tools import ROOT, build, chapters, rules, student, sync


@functools.cache
def parse(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def download(page):
    """The notebook that a chapter's page offers."""
    address = page.select_one(".launch a[download$='.ipynb']")["href"]
    return chapters.loads(base64.b64decode(address.partition(",")[2]))


def broken_links(html):
    for page in [path for path in html.rglob("*.html") if "_static" not in path.parts]:
        for tag in parse(page).select("[href], [src]"):
            url = urlsplit(tag.get("href") or tag.get("src") or "")
            if url.scheme:
                continue
            target = (page.parent / url2pathname(url.path)).resolve() if url.path else page
            exists = target.is_file() and target.is_relative_to(html)
            if not exists or (url.fragment and unquote(url.fragment) not in ids(target)):
                yield f"{page.name}: {url.geturl()}"


@functools.cache
def ids(path):
    return {tag["id"] for tag in parse(path).select("[id]")}


def test_no_link_is_broken(html):
    assert list(broken_links(html)) == []


def test_the_menu_has_every_chapter_in_order(html):
    links = [link["href"] for link in parse(html / "book/index.html").select(".bd-docs-nav a")]
    assert [link for link in links if "chapters/" in link] == [
        f"../chapters/{p.stem}.html" for p in chapters.sources(ROOT)
    ]


@pytest.mark.parametrize("source", chapters.sources(ROOT), ids=lambda path: path.stem)
def test_a_chapters_page_has_its_figures_exercises_and_notebook(html, source):
    path = source.with_suffix(".ipynb")
    outputs = [output for cell in chapters.code_cells(chapters.read(path)) for output in cell.outputs]
    alts = [output.metadata["image/png"]["alt"] for output in outputs if "image/png" in output.get("data", {})]
    page = parse(html / "chapters" / f"{source.stem}.html")
    assert {image["alt"] for image in page.select(".cell_output img")} >= set(alts)
    assert len(page.select("section.exercise:has(details)")) == rules.EXERCISES
    assert not page.select("article details[open]")
    assert list(rules.exercises(download(page))) == list(rules.exercises(chapters.read(path)))
    assert not any(cell.outputs or chapters.tagged(cell, "solution") for cell in chapters.code_cells(download(page)))
    assert not page.select("a[href*='.ipynb']"), "no button leads to the executed notebook, with its answers"


def test_the_api_reference_describes_every_public_name(html):
    entries = {tag["id"]: tag.find_next("dd").get_text() for tag in parse(html / "book/api.html").select("dt.sig[id]")}
    for package in (mlpcourse, mlpcourse.plots):
        for name in package.__all__:
            if not name.isupper():
                assert entries.get(f"{package.__name__}.{name}", "").strip(), name


def test_the_api_reference_shows_no_internal_defaults(html):
    signatures = [tag.get_text() for tag in parse(html / "book/api.html").select("dt.sig")]
    assert any("History(train_loss=..., " in text for text in signatures)
    assert not [text for text in signatures if "<" in text]


def test_without_a_repository_the_book_offers_the_wheel(course):
    html = build.build(course, course)
    page, setup = parse(html / "chapters/01_model.html"), parse(html / "book/setup.html")
    assert page.select_one("article h1").get_text().startswith("1. A model chapter")
    assert page.select_one(".cell_output img")["alt"] == 'A "straight" line of <slope> 0.'
    assert page.find("a", string="a section")["href"] == "#lines-drawn"
    assert "install_course" not in page.get_text() and "@title" not in page.get_text()
    assert "colab.research" not in str(page) and "github.com" not in str(page)
    for each in (page, setup):
        assert each.select_one("a[download][href='../_downloads/mlpcourse-1.2-py3-none-any.whl']")
    assert "give it the package" in setup.get_text() and "Open in Colab" not in setup.get_text()
    assert list(broken_links(html)) == []

    with zipfile.ZipFile(html / "book" / setup.find("a", string="Download all chapters")["href"]) as archive:
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    wheel = "mlpcourse-1.2-py3-none-any.whl"
    assert set(files) == {"README.md", wheel, "01_model.ipynb", "reference/glossary.ipynb"}
    assert f"pip install jupyterlab {wheel}" in files["README.md"].decode()
    assert not any(cell.outputs for cell in chapters.code_cells(chapters.loads(files["01_model.ipynb"])))


def test_other_notebooks_beside_the_chapters_stay_out_of_the_book(course, capsys):
    for name in ("01_model-Copy1", "01_model copy", "02_my_notes", "Untitled"):
        for suffix in ("py", "ipynb"):
            shutil.copy(course / f"chapters/01_model.{suffix}", course / f"chapters/{name}.{suffix}")
    assert build.main([], course) == 0
    assert [path.name for path in course.glob("_build/html/chapters/*")] == ["01_model.html"]
    assert "chapters/02_my_notes.ipynb is left out" in capsys.readouterr().out


@pytest.mark.parametrize("command", [build, student])
@pytest.mark.parametrize(
    ("answer", "synced"),
    [("answer_2 = ...  # maybe 4?", False), ("answer_2 = 4", True), ("print('Exercise 1.2: correct.', ...)", True)],
)
def test_an_answered_exercise_is_refused(course, command, answer, synced):
    path = course / f"chapters/01_model.{'py' if synced else 'ipynb'}"
    path.write_text(path.read_text("utf-8").replace("answer_2 = ...", answer), "utf-8")
    if synced:
        sync.main([], course)
    with pytest.raises(SystemExit, match=r"01_model.ipynb holds work on exercise 1\.2\.\n"):
        command.main([], course)
    assert not (course / "_build").exists()


@pytest.mark.parametrize("url", ["https://github.com/owner/course.git", "https://example.invalid/owner/course"])
def test_one_setting_turns_on_colab_and_the_install_from_git(course, url):
    settings, path = course / "_config.yml", course / "chapters/01_model.ipynb"
    settings.write_text(settings.read_text("utf-8").replace('url: ""', f'url: "{url}"'), "utf-8")
    assert build.main([], course) == 0

    html = course / "_build/html"
    for notebook in (chapters.read(path), download(parse(html / "chapters/01_model.html"))):
        assert f'"git+{url}@main"' in chapters.code_cells(notebook)[0].source
    assert rules.faults(path) == []
    buttons = {link["href"] for link in parse(html / "chapters/01_model.html").select("a[href*='colab.research']")}
    colab = "https://colab.research.google.com/github/owner/course/blob/main/colab/01_model.ipynb"
    assert buttons == ({colab} if "github" in url else set())
    assert (course / "colab/01_model.ipynb").exists() == ("github" in url)
    assert "give it the package" not in parse(html / "book/setup.html").get_text()


def test_colab_gets_a_learners_copy_that_follows_its_chapter(course):
    settings, source = course / "_config.yml", course / "chapters/01_model.py"
    settings.write_text(settings.read_text("utf-8").replace('url: ""', 'url: "https://github.com/a/b"'), "utf-8")
    assert "Its copy in colab/ is missing" in "\n".join(rules.faults(source.with_suffix(".ipynb")))
    for title in ("A model", "A revised"):
        source.write_text(source.read_text("utf-8").replace("A model", title), "utf-8")
        assert sync.main(["--text"], course) == 0 and rules.faults(source.with_suffix(".ipynb")) == []
        copy = chapters.read(course / "colab/01_model.ipynb")
        assert title in copy.cells[0].source
    assert not any(cell.outputs or "secret" in cell.source for cell in chapters.code_cells(copy))
    assert "(https://github.com/a/b/blob/main/book/glossary.md#Terms)" in rules.prose(copy)


def test_a_warning_fails_the_build(course, capfd):
    (course / "book/index.md").write_text("# Welcome\n\n[Summary](../chapters/01_model.ipynb#summary)\n")
    with pytest.raises(SystemExit, match="did not build cleanly"):
        build.main([], course)
    output, error = capfd.readouterr()
    assert "'summary'" in error and "Open" not in output


def test_broken_links_are_found(tmp_path):
    (tmp_path / "a.html").write_text('<a id="here" href="#here"></a><a href="a.html#gone"></a><img src="b.png">')
    assert list(broken_links(tmp_path)) == ["a.html: a.html#gone", "a.html: b.png"]
