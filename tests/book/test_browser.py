"""Every page, in Chromium, at a phone's width."""

import zipfile

import pytest
from playwright.sync_api import expect

from tools import ROOT, browser, chapters, colab
from tools.translation.edition import Edition

PAGES = [
    *(f"book/{path.stem}" for path in sorted((ROOT / "book").glob("*.md"))),
    *(f"chapters/{path.stem}" for path in chapters.sources(ROOT)),
    "search",
    "genindex",
]


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport=browser.PHONE) as context:
        context.set_default_timeout(120_000)  # typesetting a long chapter on a busy computer
        yield context.new_page()


def all_faults(page, path):
    faults = browser.load(page, path)
    browser.unfold(page)
    return browser.maths_faults(page) + browser.overflow(page) + faults


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.parametrize("folder", ["", "zh"], ids=["en", "zh"])
def test_page_is_sound(page, html, folder, name):
    faults = all_faults(page, html / folder / f"{name}.html")
    assert not faults, "\n".join(faults)
    assert browser.cut_off(page, "div.math") == []
    if name.startswith("chapters/") and not folder:  # the code is the same in each language
        page.set_viewport_size({"width": 1280, "height": 900})
        assert browser.cut_off(page, ".cell_input pre") == []


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ("<script>absent()</script>", "script error"),
        ('<img src="absent.png">', "failed request"),
        ('<img src="http://127.0.0.1/stopped-before-it-is-sent.png">', "outside or failed request"),
        (r'<span class="math">\(\frac{1}\)</span>', "maths: Missing argument"),
        (r'<span class="math">\(\absent x\)</span>', r"unknown command \absent"),
        (r"<p>A lost $\alpha</p>", "TeX in the prose"),
        ('<div style="width: 500px">Wide</div>', "too wide"),
    ],
)
def test_a_planted_fault_is_found(page, html, planted, complaint):
    spoilt = html / "book/spoilt.html"
    spoilt.write_text((html / "book/notation.html").read_text("utf-8").replace("</h1>", f"</h1>{planted}"), "utf-8")
    try:
        assert complaint in "\n".join(all_faults(page, spoilt))
    finally:
        spoilt.unlink()


def test_a_formula_that_is_too_wide_is_found(page, html):
    page.set_viewport_size({"width": 200, "height": 600})
    browser.load(page, html / "book/notation.html")
    assert browser.cut_off(page, "div.math")


def test_a_reader_on_a_phone_opens_a_chapter_a_solution_and_the_notebook(page, site):
    first = chapters.sources(ROOT)[0]
    faults = browser.load(page, f"{site}book/index.html")
    page.locator("button.primary-toggle:visible").click()
    page.locator(f".bd-docs-nav a[href$='{first.stem}.html']:visible").click()

    for solution in page.locator("section.exercise").first.locator("details").all():
        body = solution.locator("> :not(summary)").first
        expect(body).to_be_hidden()
        solution.locator("> summary").click()
        expect(body).to_be_visible(timeout=60_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the notebook").click()
    assert download.value.suggested_filename == f"{first.stem}.ipynb"
    assert faults == []


def test_every_download_is_saved_from_a_book_on_the_disk(page, html):
    first, saved = chapters.notebooks(ROOT)[0], {}
    for name in (f"chapters/{first.stem}", "book/setup"):
        browser.load(page, html / f"{name}.html")
        for link in page.locator("a[download]").all():
            with page.expect_download() as download:
                link.click()
            assert download.value.suggested_filename == link.get_attribute("download")
            saved[download.value.suggested_filename] = download.value.path()
    assert chapters.read(saved.pop(first.name)) == colab.standalone(first, Edition(ROOT))
    assert len(saved) == 2 and all(map(zipfile.is_zipfile, saved.values()))


def test_the_root_leads_to_the_welcome_page(page, site):
    page.goto(site, wait_until="commit")
    page.wait_for_url(f"{site}book/index.html")


def test_a_figure_opens_at_full_size_and_closes(page, html):
    browser.load(page, html / "chapters/07_mnist.html")
    figure, enlarged = page.locator(".cell_output img").first, page.locator("dialog[open] img")
    for open_it in (figure.click, lambda: figure.press("Enter")):
        open_it()
        assert enlarged.bounding_box()["width"] > 1.8 * figure.bounding_box()["width"]
        page.get_by_role("button", name="Close", exact=True).click()
        expect(enlarged).to_have_count(0)


def test_the_contents_drawer_closes_after_a_choice(page, html):
    browser.load(page, html / "book/notation.html")
    page.locator("button.secondary-toggle:visible").click()
    page.locator("dialog[open]").get_by_role("link", name="Operations").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.get_by_role("heading", name="Operations")).to_be_in_viewport()


def test_the_theme_follows_the_system_and_leaves_figures_their_colours(page, html):
    page.emulate_media(color_scheme="dark")
    browser.load(page, html / "chapters" / f"{chapters.sources(ROOT)[0].stem}.html")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator(".cell_output img").first).to_have_css("filter", "none")
