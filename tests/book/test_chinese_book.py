"""The built Chinese edition, beside the English one. tests/book/test_browser.py opens each of its pages too."""

import base64
import re
import zipfile
from urllib.parse import quote, unquote

import pytest
from bs4 import BeautifulSoup
from playwright.sync_api import expect

from tools import ROOT, browser, chapters

CHAPTERS = [f"chapters/{path.stem}" for path in chapters.sources(ROOT)]
PAGES = [*CHAPTERS, *(f"book/{path.stem}" for path in sorted((ROOT / "book").glob("*.md")))]


@pytest.fixture
def page(chromium):
    with chromium.new_context(viewport=browser.PHONE) as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


def parse(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def contents(article):
    """What must not depend on the language."""
    return {
        "sections": [(section["id"], section.get("class")) for section in article.select("section")],
        "code and outputs": [block.get_text() for block in article.select("pre")],
        "formulas": sorted(" ".join(formula.get_text().split()) for formula in article.select(".math")),
        "figures": [image["src"] for image in article.select("img")],
        "links": sorted(unquote(link["href"]) for link in article.select("a.reference")),
        "counts": [len(article.select(kind)) for kind in ("strong", ".predict", "details", ".lab", "td", "li")],
        "asterisks": article.get_text().count("**"),
    }


@pytest.mark.parametrize("name", PAGES)
def test_a_page_differs_only_in_its_prose_and_leads_to_the_other_language(html, name):
    paths = [html / f"{name}.html", html / f"zh/{name}.html"]
    english, chinese = pages = [parse(path) for path in paths]
    assert contents(chinese.article) == contents(english.article)
    assert chinese.select_one("h1 ~ .origin").get_text() and not english.select(".origin")
    for each, path, other in zip(pages, paths, reversed(paths)):
        assert (path.parent / each.select_one("a.language-switch")["href"]).resolve() == other


def test_the_downloads_have_the_chinese_notebooks(html):
    with zipfile.ZipFile(html / "_downloads/mlpcourse-notebooks.zip") as archive:
        in_archive = archive.read("mlpcourse-notebooks/zh/01_perceptron.ipynb")
        assert "pip install jupyterlab mlpcourse-" in archive.read("mlpcourse-notebooks/README.zh.md").decode()
    address = parse(html / "zh/chapters/01_perceptron.html").select_one(".launch a[download$='.ipynb']")["href"]
    for data in (in_archive, base64.b64decode(address.partition(",")[2])):
        assert 'class="origin"' in chapters.loads(data).cells[0].source


def test_the_switch_keeps_the_section_and_the_query(page, html):
    browser.load(page, html / "book/notation.html")
    page.evaluate("document.getElementById('networks').scrollIntoView({behavior: 'instant'})")
    switch = page.get_by_role("link", name="中文").bounding_box()
    assert 0 <= switch["y"] < 30
    page.mouse.click(switch["x"] + 10, switch["y"] + 10)  # the locator's own click would scroll the page first
    page.wait_for_url("**/zh/book/notation.html#networks")
    page.goto(f"{(html / 'zh/search.html').as_uri()}?q=Adam")
    page.get_by_role("link", name="English", exact=True).click()
    page.wait_for_url(f"{(html / 'search.html').as_uri()}?q=Adam")


@pytest.mark.parametrize(
    ("query", "section"),
    [
        ("交叉熵", "05_loss_functions.html#cross-entropy"),
        ("交叉", "05_loss_functions.html#cross-entropy"),
        ("激活", "02_hidden_layers.html#"),
        ("Adam优化器", "10_learning_rate_decay.html#adam"),
        ("chain rule", "03_backpropagation.html#the-chain-rule"),
        ("Exercise 3.2", "03_backpropagation.html#exercise-3-2"),
        ("第3章", "03_backpropagation.html#"),
        ("练习3.2", "03_backpropagation.html#exercise-3-2"),
    ],
)
def test_a_term_or_a_part_of_it_leads_to_its_section(page, html, query, section):
    faults = browser.load(page, f"{(html / 'zh/search.html').as_uri()}?q={quote(query)}")
    assert page.locator("#search-results a").first.get_attribute("href").startswith(f"chapters/{section}")
    assert faults == []


@pytest.mark.parametrize("query", ["企鹅", "鹅", "垃圾邮件", "圾邮", "Adam企鹅", "matplotlib"])
def test_any_words_are_found_in_the_text(page, html, query):
    faults = browser.load(page, f"{(html / 'zh/search.html').as_uri()}?q={quote(query)}")
    hits = page.locator("ul.search:not(.sections-found) a")
    expect(hits.first).to_be_visible(timeout=60_000)
    expect(page.locator(".search-summary")).to_contain_text("搜索完成")
    for hit in hits.all():
        text = (html / "zh" / hit.get_attribute("href").partition("#")[0]).read_text("utf-8").lower()
        assert all(word in text for word in re.findall("[a-z]+|[^a-z]+", query.lower())), hit.text_content()
    assert faults == []
