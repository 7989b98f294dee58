import re
import shutil

import nbformat
import pytest

from tools import ROOT, chapters, copies, rules, student
from tools.translation.edition import Edition


def test_the_solutions_go_and_all_else_stays(course):
    original = course / "chapters/01_model.ipynb"
    before = original.read_bytes()
    assert student.main([], course) == 0

    copy = course / "_build/student/01_model.ipynb"
    notebook = chapters.read(copy)
    nbformat.validate(notebook)
    assert b"secret" in before and b"secret" not in copy.read_bytes()
    assert len(notebook.cells) == len(chapters.read(original).cells) - 2 * rules.EXERCISES
    assert list(rules.exercises(notebook)) == list(rules.exercises(chapters.read(original)))
    assert list(copy.parent.glob("mlpcourse-*.whl")), "the first cell looks for the wheel beside the notebook"
    assert original.read_bytes() == before


def test_a_copy_is_renewed_unless_somebody_has_worked_in_it(course, capsys):
    original, copy = course / "chapters/01_model.ipynb", course / "_build/student/01_model.ipynb"
    student.main(["1"], course)
    original.write_bytes(original.read_bytes().replace(b"A model", b"A revised"))
    student.main(["1"], course)
    assert b"A revised" in copy.read_bytes()

    copy.write_bytes(work := copy.read_bytes().replace(b"answer_1 = ...", b"answer_1 = 42"))
    student.main(["1"], course)
    assert copy.read_bytes() == work and "Kept 01_model.ipynb" in capsys.readouterr().out


def test_the_copies_promise_no_solution(course):
    student.main([], course)
    text = rules.prose(chapters.read(course / "_build/student/01_model.ipynb"))
    assert "solution" not in text and "Replace each `...` with your answer. Good luck." in text


def test_a_duplicate_is_not_handed_out(course):
    for suffix in ("py", "ipynb"):
        shutil.copy(course / f"chapters/01_model.{suffix}", course / f"chapters/01_model_mine.{suffix}")
    student.main([], course)
    assert [path.name for path in course.glob("_build/student/*.ipynb")] == ["01_model.ipynb"]
    with pytest.raises(SystemExit):
        student.main(["01_model_mine"], course)


@pytest.mark.parametrize("path", chapters.notebooks(ROOT), ids=lambda path: path.stem)
def test_no_real_chapter_gives_a_solution_away_or_promises_one(path):
    notebook, chinese = (
        copies.for_learner(chapters.read(path), path.name, {}, Edition(ROOT, language), solutions=False)
        for language in ("en", "zh")
    )
    assert len(chinese.cells) == len(notebook.cells) and not re.search("参考解答|解答代码", nbformat.writes(chinese))
    assert len(rules.exercises(notebook)) == rules.EXERCISES
    assert not re.search(r"(?i)worked\s+solution|solution's code|: correct\.", nbformat.writes(notebook))
