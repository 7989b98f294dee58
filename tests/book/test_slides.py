"""The decks as they are saved, read back as XML. Nothing here needs a program that draws slides."""

import base64
import copy
import functools
import io
import json
import re
from pathlib import Path

import matplotlib
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image, ImageFont

from tools import ROOT, chapters, copies, rules, sync

pptx = pytest.importorskip("pptx", reason="The slides need the extra `teach`, which `python make.py test` installs.")

from tools.slides import __main__ as command  # noqa: E402
from tools.slides import deck, maths, measure, prose  # noqa: E402
from tools.translation.edition import Edition  # noqa: E402

POINT = 12700
MATHS = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
every_chapter = pytest.mark.parametrize("path", chapters.notebooks(ROOT), ids=lambda path: path.stem)


def saved(notebook, number=1):
    file = io.BytesIO()
    deck.build(notebook, number).save(file)
    return pptx.Presentation(file)


@functools.cache
def real(path):
    return saved(chapters.read(path), int(path.stem[:2]))


def titles(presentation):
    return [page.shapes.title.text for page in presentation.slides]


def body(page, form="Choice"):
    """The shapes below the title, as PowerPoint sees them, or as a program that takes the "Fallback" does."""
    shapes = [child.find(f"{{*}}{form}")[0] if "Alternate" in child.tag else child for child in page.shapes.element[2:]]
    return [shape for shape in shapes if shape.find(".//{*}off") is not None]


def frame(shape):
    corner, extent = shape.find(".//{*}off"), shape.find(".//{*}xfrm/{*}ext")
    return [int(value) / POINT for value in (corner.get("x"), corner.get("y"), extent.get("cx"), extent.get("cy"))]


def lines(shape):
    return ["".join(run.text or "" for run in line.iter("{*}t")) for line in shape.iter("{*}p")]


def words(page):
    return "\n".join(line for shape in body(page, "Fallback") for line in lines(shape)).replace("\xa0", " ")


def named(page, name):
    return [shape for shape in body(page) if shape.find(".//{*}cNvPr").get("name") == name]


@every_chapter
def test_a_deck_has_the_parts_of_a_lecture(path):
    presentation, notebook = real(path), chapters.read(path)
    pages, names = list(presentation.slides), titles(presentation)
    assert 15 <= len(pages) <= 30
    assert names[0] == f"{int(path.stem[:2])}. {notebook.cells[0].source.splitlines()[0][2:]}"
    assert names[1].endswith("?") and names[-1].startswith("Summary")
    assert sum(name.startswith("Exercise ") for name in names) == 1
    assert any(named(page, "Code") for page in pages)
    assert all(len(page.notes_slide.notes_text_frame.text.split()) >= 10 for page in pages)
    assert not any(re.search(r"\\[a-z]{2,}|\$\$|\*\*\w+\*\*|\]\(\S+\.ipynb", words(page)) for page in pages)
    assert not any(re.search(r"\\(frac|hat|mathbf)", page.notes_slide.notes_text_frame.text) for page in pages)

    questions = [place for place, name in enumerate(names) if name.startswith("Predict")]
    assert questions and not any(names[place + 1].startswith(("Predict", "Exercise", "Summary")) for place in questions)

    figures = [page for page in pages if named(page, "Figure")]
    assert len(figures) >= 4
    alts = {output.get("metadata", {}).get("image/png", {}).get("alt") for output in outputs(notebook)}
    for page in figures:
        (figure,) = named(page, "Figure")
        assert figure.find(".//{*}cNvPr").get("descr") in alts
        assert len(page.shapes.title.text.split()) >= 4


def outputs(notebook):
    return [output for cell in chapters.code_cells(notebook) for output in cell.outputs]


@every_chapter
@pytest.mark.parametrize("form", ["Choice", "Fallback"])
def test_nothing_overlaps_leaves_the_slide_or_is_small(path, form):
    for page in real(path).slides:
        bottom = (page.shapes.title.top + page.shapes.title.height) / POINT
        for shape in body(page, form):
            left, top, width, height = frame(shape)
            assert left >= 30 and left + width <= 930 and top >= bottom and top + height <= 510, page.shapes.title.text
            bottom = top + height
            sizes = [int(style.get("sz")) / 100 for style in shape.iter("{*}rPr") if style.get("sz")]
            assert len(sizes) == len(list(shape.iter("{*}t")))
            is_prose = shape.tag.endswith("}sp") and shape not in named(page, "Code") + named(page, "Output")
            assert min(sizes, default=24) >= (24 if is_prose else 18)
        identities = [shape.find(".//{*}cNvPr").get("id") for shape in page.shapes.element[2:]]
        assert len(set(identities)) == len(identities)


@every_chapter
def test_code_is_the_chapters_and_fits_its_box(path):
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSansMono.ttf"), 1000)
    source = {line.strip() for cell in chapters.read(path).cells for line in cell.source.split("\n")}
    for page in real(path).slides:
        for shape in named(page, "Code") + named(page, "Output"):
            size, (_, _, width, height) = int(shape.find(".//{*}rPr").get("sz")) / 100, frame(shape)
            assert max(map(font.getlength, lines(shape))) * size / 1000 <= width - 14
            assert len(lines(shape)) * sum(font.getmetrics()) * size / 1000 <= height - 14
        for shape in named(page, "Code"):
            assert len(lines(shape)) <= 19 and {line.strip() for line in lines(shape)} <= source | {""}


@every_chapter
def test_every_formula_is_editable_and_has_a_fallback(path):
    pages = list(real(path).slides)
    main_line = rules.prose(chapters.read(path)).partition("\n## Going deeper")[0]
    assert any(named(page, "Equation") for page in pages) or "$$" not in main_line
    for page in pages:
        for shape, fallback in zip(body(page), body(page, "Fallback")):
            assert fallback.find(f".//{MATHS}oMath") is None
            if shape in named(page, "Equation"):
                assert shape.find(f".//{MATHS}oMathPara") is not None and fallback.tag.endswith("}pic")


@every_chapter
def test_a_learners_copy_is_the_same_without_the_marks(path):
    marked = chapters.read(path)
    unmarked = copy.deepcopy(marked)
    for cell in unmarked.cells:
        tags = [tag for tag in cell.metadata.pop("tags", []) if tag != "slide"]
        cell.metadata.pop("slides", None)
        cell.metadata.update({"tags": tags} if tags else {})
    assert marked != unmarked
    one, other = (copies.for_learner(each, path.name, {}, Edition(ROOT)) for each in (marked, unmarked))
    assert one == other


def test_the_marks_do_not_reach_the_pages(html):
    pages = list((html / "chapters").glob("*.html"))
    assert pages and not any("tag_slide" in page.read_text("utf-8") for page in pages)


def marked(cell, *slides):
    cell.metadata.update(tags=["slide"], slides=list(slides))
    return cell


def figure(width=1000, height=500):
    file = io.BytesIO()
    Image.new("RGB", (width, height), "navy").save(file, "png")
    settings = {"image/png": {"alt": "A dark blue rectangle.", "width": round(width / 1.6)}}
    return new_output("display_data", {"image/png": base64.b64encode(file.getvalue()).decode()}, metadata=settings)


@pytest.fixture
def chapter():
    """Its cells 2 to 6 are a rule, a question, the code, the figure that answers, and the prose that reads it."""
    rule = r"""## The rule

Multiply by $w_1$, as in [chapter 2](02.ipynb). Then write `a < b & c`.

$$
\hat{y} = \frac{w_1 x}{2}
$$

| Input | Output |
| --- | --- |
| $x^2$ | large |
| zero | small |"""
    code = "import math\n\n\ndef line(x):\n    y = max(\n        x, 0\n    )\n    return y"
    cells = [
        marked(new_markdown_cell("# Lines\n\nWhy a line? Nobody knows."), {"title": "Why?", "text": ["Why a line"]}),
        marked(new_markdown_cell(rule), {"title": "The rule", "text": ["Multiply", "Then write", r"\frac", "large"]}),
        marked(new_markdown_cell("**Predict.** Does it rise? Or fall?"), {"text": ["Predict."]}),
        new_code_cell(code),
        marked(new_code_cell("draw()", outputs=[figure()]), {"title": "It rises", "show": ["figure"]}),
        new_markdown_cell("The line rises steadily."),
        marked(new_code_cell(code), {"title": "The code", "lines": ["y = max", "y = max"]}),
        *(marked(new_markdown_cell(f"## Part {n}\n\nFact {n}."), {"title": "A", "text": ["Fact"]}) for n in range(8)),
        new_markdown_cell("## Summary\n\n- Lines rise.\n\n## Exercises"),
        marked(new_markdown_cell("### Exercise 1.1: Fall (core)\n\nMake it fall."), {"text": ["Make it"]}),
        new_markdown_cell("<details>\n\nChange the sign.\n\n</details>", metadata={"tags": ["solution"]}),
    ]
    return new_notebook(cells=cells)


def test_a_slide_shows_what_it_points_at_and_the_notes_hold_the_prose(chapter):
    presentation = saved(chapter)
    assert titles(presentation)[:6] == ["1. Lines", "Why?", "The rule", "Predict", "It rises", "The code"]
    _, why, rule, question, answer, code, *_, exercise, summary = presentation.slides
    notes = {page.slide_id: page.notes_slide.notes_text_frame.text for page in presentation.slides}
    assert words(why) == "Why a line?" and "Nobody knows." in notes[why.slide_id]
    assert words(rule) == "Multiply by w1, as in chapter 2.\nThen write a < b & c.\nInput\nOutput\nx2\nlarge"
    assert lines(named(rule, "Equation")[0].find(f".//{MATHS}num/../../../../..")) == ["y=w1x2"]
    assert (
        lines(body(rule)[0])[0] == "Multiply by w1, as in chapter 2."
        and body(rule)[0].find(f".//{MATHS}sSub") is not None
    )
    assert words(question) == "Does it rise?\nOr fall?" and "steadily" not in notes[question.slide_id]
    assert "The line rises steadily." in notes[answer.slide_id]
    assert words(code) == "y = max(\n    x, 0\n)"
    assert words(exercise) == "Make it fall." and "Change the sign." in notes[exercise.slide_id]
    assert words(summary) == "Lines rise."


def test_an_edit_to_the_chapter_reaches_the_slide(chapter):
    chapter.cells[1].source = chapter.cells[1].source.replace("as in", "just as in").replace("Mul", "First think. Mul")
    assert words(saved(chapter).slides[2]).startswith("Multiply by w1, just as in chapter 2.\n")


def test_a_long_summary_is_split_and_loses_nothing(chapter):
    points = [f"Point {n} " + "is long " * 15 + "indeed." for n in range(9)]
    chapter.cells[-3].source = "## Summary\n\n" + "\n".join(f"- {point}" for point in points) + "\n\n## Exercises"
    pages = [page for page in saved(chapter).slides if page.shapes.title.text.startswith("Summary (")]
    assert len(pages) > 1 and "\n".join(map(words, pages)).split("\n") == points


def edit(number, old, new):
    return lambda cells: cells[number - 1].update(source=cells[number - 1].source.replace(old, new))


def ask(number, *slides):
    return lambda cells: marked(cells[number - 1], *slides)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (edit(2, "Then write", "Then write " + "more and " * 90), r"Cell 2, `## The rule`.* \d+% of the height"),
        (edit(2, "w_1 x", "x + " * 40 + "x"), "Cell 2.*equation is too wide"),
        (edit(2, "large", "large" * 30), "Cell 2.*table is too wide"),
        (edit(2, "a < b", "a" * 90), "Cell 2.*paragraph is too wide"),
        (edit(2, "{2}", r"{\nonsense}"), r"Cell 2.*cannot convert.*nonsense"),
        (edit(2, "Multiply", "Divide"), "Cell 2.*`Multiply`, which no sentence"),
        (edit(2, "Then write", "Multiply. Then write"), "Cell 2.*`Multiply`, which 2 sentences"),
        (edit(7, "x, 0", "x, " * 30), "Cell 7, `import math`.*too wide at 18 points"),
        (edit(7, "x, 0", "x,\n" * 20), "Cell 7.*of the height"),
        (edit(7, "y = max", "z = max"), "Cell 7.*which 0 lines hold"),
        (lambda cells: cells[4].update(outputs=[figure(800, 1000)]), "Cell 5, `draw.*its labels need"),
        (lambda cells: cells[4].outputs.append(figure()), "Cell 5.*several figures"),
        (ask(5, {"title": "It rises " * 12, "show": ["figure"]}), "Cell 5.*is too long"),
        (ask(5, {"show": ["figure"]}), "Cell 5.*no `title`"),
        (ask(5, {"title": "A", "show": ["output"]}), "Cell 5.*has no output"),
        (ask(5, {"title": "A"}), "Cell 5.*shows nothing"),
        (ask(5, {"title": "A", "show": "figure"}), "Cell 5.*not a list of slides"),
        (ask(5, {"titel": "A", "show": ["figure"]}), "Cell 5.*not a list of slides"),
        (ask(5, "figure"), "Cell 5.*not a list of slides"),
        (ask(5), "Cell 5.*needs both"),
        (lambda cells: cells[2].metadata.clear(), "Cell 3, `Predict. Does it.*no slide asks"),
        (lambda cells: cells[4].metadata.clear(), "Cell 3.*next slide must show the answer"),
        (ask(2, {"title": "A", "text": ["steadily", r"\frac"]}), "Cell 3.*before it is asked"),
        (lambda cells: cells[7].metadata.clear() or cells[8].metadata.clear(), "has 14 slides"),
        (ask(8, *[{"title": "A", "text": ["Fact"]}] * 16), "has 31 slides"),
        (lambda cells: cells[-2].metadata.clear(), "No slide shows an exercise"),
        (lambda cells: [cell.metadata.clear() for cell in cells], 'No cell is tagged "slide"'),
    ],
)
def test_what_cannot_be_shown_is_refused_with_its_cell(chapter, spoil, message):
    spoil(chapter.cells)
    with pytest.raises(ValueError, match=message):
        deck.build(nbformat.from_dict(chapter), 1)


def test_sentences_end_only_in_prose():
    (paragraph,) = prose.blocks('By E. Alpaydin, $a. b$ is `x. y`. **So it is.** It says "no." Is it 0.5? Yes')
    expected = ["By E. Alpaydin, a. b is x. y.", "So it is.", 'It says "no."', "Is it 0.5?", "Yes"]
    assert prose.pieces(paragraph) == expected


def test_maths_as_text_keeps_its_meaning():
    expected = {
        r"\frac{a + b}{2s}": "(a + b)/(2s)",
        r"\frac{1}{n} x": "(1/n)x",
        r"\frac{1}{\sqrt{d} s}": "1/(√(d)s)",
        r"\frac{\frac{a}{b}}{c}": "(a/b)/c",
        r"x = -1": "x = −1",
        r"\hat{y} - \mathbf{w}": "y\u0302 − w",
        r"e^{z_k}": "ez_k",
        r"\max(0, z)": "max(0, z)",
        r"\ln p": "ln p",
    }
    formulas = maths.convert((tex, False) for tex in expected)
    assert {tex: prose.plain(formulas[tex, False].text).replace("\xa0", " ") for tex in expected} == expected
    assert [span.level for span in formulas["e^{z_k}", False].text] == [0, 1, 1, 1]


def test_a_small_fraction_keeps_its_bar():
    (formula,) = maths.convert([(r"\tfrac12 x", False)]).values()
    assert formula.office.find(f".//{MATHS}fPr/{MATHS}type").get(f"{MATHS}val") == "bar"


def test_text_is_measured_in_arials_widths():
    # In thousandths of an em, H is 722, e and o are 556, and l is 222.
    assert measure.width(prose.Span("Hello"), 1000) == pytest.approx(2278)
    assert measure.height((prose.Span("Hello Hello Hello"),), 10, 52, {}) == pytest.approx(2 * 12)


@pytest.fixture
def root(chapter, tmp_path):
    root = tmp_path / "my cöurse"
    for folder in ("book", "chapters"):
        (root / folder).mkdir(parents=True)
    (root / "book/index.md").write_text("[1](../chapters/01_lines.ipynb) [2](../chapters/02_more.ipynb)")
    (root / "chapters/jupytext.toml").write_bytes((ROOT / "chapters/jupytext.toml").read_bytes())
    for name in ("01_lines", "02_more"):
        chapters.write(chapter, root / f"chapters/{name}.ipynb")
        chapters.write_source(copy.deepcopy(chapter), root / f"chapters/{name}.py")
    return root


def decks(root):
    return sorted(path.name for path in root.glob("_build/slides/*.pptx"))


def test_a_lecturers_edits_are_kept(root, capsys):
    assert command.main(["1"], root) == command.main(["lines"], root) == 0
    assert decks(root) == ["01_lines.pptx"]
    presentation = pptx.Presentation(path := root / "_build/slides/01_lines.pptx")
    presentation.slides[0].shapes.title.text = "Mine"
    presentation.save(path)
    assert command.main(["1"], root) == 0 and "kept as 01_lines-edited1.pptx" in capsys.readouterr().out
    assert titles(pptx.Presentation(path.with_stem("01_lines-edited1")))[0] == "Mine"
    assert titles(pptx.Presentation(path))[0] == "1. Lines"


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [("py", "It rises", "It goes up", "make.py sync 01"), ("ipynb", "{", "<<<<", "damaged")],
)
def test_a_faulty_chapter_costs_only_its_own_deck(root, capsys, file, old, new, message):
    path = root / f"chapters/01_lines.{file}"
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    assert command.main([], root) == 1
    assert decks(root) == ["02_more.pptx"] and message in capsys.readouterr().err


def test_sync_carries_the_marks_and_reports_a_lost_sentence(course, capsys):
    source = course / "chapters/01_model.py"
    slides = json.dumps([{"title": "Lines", "text": ["It links"]}])
    text = source.read_text("utf-8").replace("# %% [markdown]", f'# %% [markdown] tags=["slide"] slides={slides}', 1)
    source.write_text(text, "utf-8")
    assert sync.main(["--text"], course) == 0 and not rules.faults(source.with_suffix(".ipynb"))

    source.write_text(source.read_text("utf-8").replace("# It links", "# It leads"), "utf-8")
    sync.main(["--text"], course)
    assert "To fix: Cell 1, `# A model chapter`: a slide quotes `It links`" in capsys.readouterr().out


def test_sync_does_not_lose_a_title_that_was_changed_in_the_notebook(root):
    path = root / "chapters/01_lines.ipynb"
    chapters.write(chapters.parse(path.with_suffix(".py")), path)
    path.write_text(path.read_text("utf-8").replace("It rises", "It goes up"), "utf-8")
    with pytest.raises(ValueError, match="has edits"):
        sync.protect_edits(path.with_suffix(".py"), None, root)
