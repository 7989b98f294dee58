"""The form of a chapter that learners get."""

import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from tools import ROOT, chapters, copies, rules
from tools.translation.edition import Edition

NOTEBOOKS, ENGLISH = chapters.notebooks(ROOT), Edition(ROOT)


@pytest.fixture(scope="module")
def real():
    return {path.name: chapters.read(path) for path in NOTEBOOKS}


@pytest.mark.parametrize("name", [path.name for path in NOTEBOOKS])
def test_a_copy_has_the_whole_chapter_but_runs_and_shows_no_solution(real, name):
    chapter, copy = real[name], copies.for_learner(real[name], name, {}, ENGLISH)
    nbformat.validate(copy)
    assert "jupytext" not in copy.metadata
    lessons = [cell for cell in chapters.code_cells(chapter) if not chapters.tagged(cell, "solution")]
    for cell in lessons:
        chapters.remove_slide_marks(cell)
    assert [(cell.source, cell.metadata, []) for cell in lessons] == [
        (cell.source, cell.metadata, cell.outputs) for cell in chapters.code_cells(copy)
    ]
    folded = [cell.source for cell in copy.cells if chapters.tagged(cell, "solution")]
    assert all(text.startswith("<details>") and text.endswith("</details>") for text in folded)
    for cell in chapters.code_cells(chapter):
        if chapters.tagged(cell, "solution") and not chapters.tagged(cell, "claims"):
            [text] = [other.source for other in copy.cells if other.id == cell.id]
            printed = [output.text.rstrip() for output in cell.outputs if "text" in output]
            assert all(part in text for part in [cell.source.partition("\n")[2].strip(), *printed])
            assert text.count("<img alt=") == sum("image/png" in output.get("data", {}) for output in cell.outputs)


@pytest.mark.parametrize("numbers", [range(99), [1, 13, 15]], ids=["all", "some"])
def test_every_link_in_a_folder_leads_to_a_section_in_it(real, tmp_path, numbers):
    notebooks = copies.folder(ROOT, {name: chapter for name, chapter in real.items() if int(name[:2]) in numbers})
    for name, notebook in notebooks.items():
        copies.write(notebook, tmp_path / name)
    assert (tmp_path / "reference/doctor.ipynb").exists()
    for name, notebook in notebooks.items():
        assert list(rules.links_work_in_jupyter(notebook, tmp_path / name)) == []


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("[a](02_b.ipynb#Lines-(drawn))", "[a](02_b.ipynb#Lines-(drawn))"),
        ("([a](01_a.ipynb#Summary)).", "([a](#Summary))."),
        ("[the\n`x[0]` page](../book/doctor.md#Cost)", "[the\n`x[0]` page](reference/doctor.ipynb#Cost)"),
        ("$[0, 1]$ in [chapter 3](03_c.ipynb#Summary).", "$[0, 1]$ in chapter 3."),
        ("[a](https://example.invalid/a.md) `layers[0](x)`", "[a](https://example.invalid/a.md) `layers[0](x)`"),
    ],
)
def test_a_link_follows_its_target_or_becomes_text(text, wanted):
    places = {f"chapters/{name}": name for name in ("01_a.ipynb", "02_b.ipynb")}
    places["book/doctor.md"] = "reference/doctor.ipynb"
    copy = copies.for_learner(new_notebook(cells=[new_markdown_cell(text)]), "01_a.ipynb", places, ENGLISH)
    assert copy.cells[0].source == wanted


def test_a_solutions_text_cannot_end_its_fold():
    text = "```\n</details>\n# A heading"
    cell = new_code_cell(f'print("""{text}""")', metadata={"tags": ["solution"]})
    cell.outputs = [new_output("stream", text=text)]
    [folded] = copies.for_learner(new_notebook(cells=[cell]), "01_a.ipynb", {}, ENGLISH).cells
    assert rules.headings(folded.source) == [] and len(re.findall(r"^````", folded.source, re.M)) == 4
