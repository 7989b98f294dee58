"""Translations: how they follow their English, and what they must keep of it. Nothing here fails for a stale one."""

import re
import shutil

import nbformat
import pytest
from bs4 import BeautifulSoup

from tools import ROOT, build, chapters, fresh, rules, student, sync, work
from tools.translation import __main__ as command
from tools.translation import fidelity, files, passages, typography
from tools.translation.edition import Edition

PAGE = "chapters/01_model.ipynb"
CHINESE = {
    "# A model chapter": "# 示例",
    "It links to [its summary](#Summary) and to [a section](01_model.ipynb#Lines,-drawn), and has maths: $x^2$.": (
        "**注意：**这里有[小结](#Summary)和[某一节](01_model.ipynb#Lines,-drawn)的链接，\n还有公式 $x^2$。"
    ),
    "## Lines, drawn": "## 画直线（line）",
    'A "straight" line of <slope> 0.': "<slope> 为 0 的直线。",
    "## Summary": "## 小结",
    "## Exercises": "## 小结",
    "Replace each `...` with your answer. A worked solution is folded under each exercise. Good luck.": (
        "把 `...` 换成答案。每道题下面折叠着参考解答。祝你顺利。"
    ),
    "### Exercise 1.1: A title (core)": "### 练习 1.1：标题（核心）",
    "The secret reasoning.": "秘密的推理。",
}


@pytest.fixture
def stored(course):
    """The file that translates a part of the small course's chapter."""
    path = files.path_of(course, "zh", PAGE)
    path.parent.mkdir(parents=True)
    shutil.copy(ROOT / "translations/zh/interface.toml", course / "translations/zh")
    path.write_text("\n".join(files.entry(*pair) for pair in CHINESE.items()), "utf-8")
    return path


def rewrite(course, old, new):
    source = course / "chapters/01_model.py"
    source.write_text(source.read_text("utf-8").replace(old, new), "utf-8")
    assert sync.main(["--text"], course) == 0


def translated(course):
    return rules.prose(Edition(course, "zh").notebook(PAGE, chapters.read(course / PAGE)))


@pytest.mark.parametrize("name", [*(path.stem for path in chapters.sources(ROOT)), "book", "toml"])
def test_the_chinese_keeps_the_formulas_code_numbers_and_links_of_its_english(real_files, name):
    chosen = [each for each in real_files if name in (each.path.stem, each.path.suffix[1:], *each.path.parts[-3:-1])]
    assert chosen and [fault for each in chosen for fault in each.faults] == []


@pytest.fixture(scope="module")
def real_files():
    return list(command.compare(ROOT, "zh"))


ORIGINAL = "**Bias.** With $b$, `f(x)` is -0.5 for 1.5 million of [them](a.md#B), or 60,000 at 97%. So $b$ is in 3D."
FAITHFUL = "**偏置。**有了 $b$，[它们](a.md#B)中有 150 万个的 `f(x)` 为 −0.5，97% 时有 60,000 个，所以 $b$ 是三维的。"


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("有了 $b$", "有了它", "lacks the formula $b$"),
        ("有了 $b$", "有了 $B$", "adds the formula $B$"),
        ("`f(x)`", "`f（x）`", "lacks the code `f(x)`"),
        ("−0.5", "0.5", "lacks the number -0.5"),
        ("150 万", "1.5 万", "lacks the number 1500000"),
        ("60,000", "6,000", "adds the number 6000"),
        ("97%", "97", "lacks the number 97%"),
        ("所以", "所以 2 个", "adds the number 2"),
        ("a.md#B", "a.md#C", "lacks the link to a.md#B"),
        ("**偏置。**", "偏置。", "lacks the mark of bold text"),
        ("所以", "所*以", "adds the sign *"),
        ("所以", "\n\n- 所以", "adds the block list_item"),
        (FAITHFUL, ORIGINAL, "still the English"),
    ],
)
def test_an_unfaithful_translation_is_found(old, new, fault):
    assert list(fidelity.passage_faults(ORIGINAL, FAITHFUL)) == []
    assert fault in " ".join(fidelity.passage_faults(ORIGINAL, FAITHFUL.replace(old, new)))


def test_only_an_english_label_in_brackets_may_add_a_number():
    assert list(fidelity.passage_faults("See the ensemble.", "请看集成（3 networks）。")) == []
    assert list(fidelity.passage_faults("See the ensemble.", "请看集成（3 个网络）。")) == ["It adds the number 3."]


def test_a_phrase_keeps_its_places_maths_and_numbers():
    english = "{n} of 4 have $z$."
    assert list(fidelity.phrase_faults(english, "4 个中有 {n} 个有 $z$。")) == []
    assert len(list(fidelity.phrase_faults(english, "5 个中有 {m} 个有 $y$。"))) == 6


@pytest.mark.parametrize("before", ["", "的", "，", "a"])
@pytest.mark.parametrize("bold", ["注意：", "“词”", "层（layer）", "层", "`x`", "$x$ 轴"])
@pytest.mark.parametrize("after", ["", "这", "。", "1"])
def test_bold_text_is_bold_beside_any_character(before, bold, after):
    html = passages.MARKDOWN.render(typography.as_markdown(f"{before}**{bold}**{after} 和 `a**(b)**c`"))
    assert html.count("<strong>") == 1 and html.count("**") == 2 and "a**(b)**c" in html


def test_only_prose_is_a_passage():
    blocks = ["# Title", "$$\n\\sum_i x\n$$", "One\ntwo.", "```sh\nls -al\n\nls\n```", "- An\n\n- Item", "</details>"]
    text = "\n\n".join(blocks) + "\n\n<!-- if wheel -->\nMaybe.\n<!-- end -->\n"
    assert passages.split(text) == [*blocks[::2], "Maybe."]
    assert passages.replace(text, lambda passage: passage) == text


def test_a_key_follows_the_words_and_the_blocks_but_not_the_line_breaks():
    assert passages.key("- One two.\n- Three.") == passages.key("- One\n  two.\n- Three.")
    others = ["- One two.\n- Three.", "- One\n\n  two.\n- Three.", "- One two. - Three.", "- One two!\n- Three."]
    assert len(set(map(passages.key, others))) == len(others)


def test_an_edited_passage_is_shown_in_english_marked_and_listed(course, stored, capsys):
    rewrite(course, "The secret reasoning.", "The secret\n# reasoning.")
    assert "秘密的推理。" in translated(course), "a line break is no change"
    rewrite(course, "# reasoning.", "# proof.")
    rewrite(course, "Lines,-drawn", "Curves")
    rewrite(course, "Lines, drawn", "Curves")
    assert rules.faults(course / PAGE) == [] and command.main(["1"], course) == 0
    listed = capsys.readouterr().out
    assert "The secret\nproof." in listed and "## Curves" in listed and "## Summary" not in listed

    html = build.build(course, course)
    page = BeautifulSoup((html / "zh/chapters/01_model.html").read_text("utf-8"), "html.parser").article
    assert not re.search("秘密|画直线|注意", page.get_text()) and "祝你顺利" in page.get_text()
    assert page.find(string=re.compile("proof")).parent.select_one(".untranslated")
    assert page.select_one("#curves > h2 + p.untranslated")
    assert page.find("a", string="its summary")["href"] == "#summary"
    alts = [image["alt"] for image in page.select(".cell_output img")]
    assert alts[:2] == ["<slope> 为 0 的直线。", f'A "straight" line of <slope> 1. {Edition(course, "zh").stale_note}']
    assert len(page.select("section.exercise-core")) == 6 and page.select_one("#exercises > h2").contents[0] == "小结"


def test_tidying_loses_no_translation(course, stored):
    rewrite(course, "The secret reasoning.", "Another reason.")
    before = files.read_passages(stored)
    command.main(["--tidy"], course)
    assert files.read_passages(stored) == before
    assert stored.read_text("utf-8").endswith("The secret reasoning -->\n秘密的推理。\n")


def test_a_file_from_another_editor_reads_alike_or_is_refused_by_name(course, stored):
    text, wanted = stored.read_text("utf-8"), translated(course)
    stored.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert translated(course) == wanted
    for data, cause in [
        (text.encode("gbk"), "not saved as UTF-8"),
        ((text + text).encode(), "twice"),
        (text.replace(" -->", "", 1).encode(), "damaged label in line 1"),
        (text.replace("-->\n## 小结", "--> ## 小结").encode(), "damaged label"),
        (text.replace("<!-- ", "<!-- 0", 1).encode(), "damaged label in line 1"),
        (text.replace("## 小结", "<<<<<<< HEAD\n## 小结").encode(), "git conflict"),
    ]:
        stored.write_bytes(data)
        with pytest.raises(SystemExit, match=f"01_model.md .*{cause}"):
            translated(course)


def test_learners_get_chinese_copies_and_keep_their_work(course, stored, capsys):
    work.update(course)
    path = course / "work/zh/01_model.ipynb"
    english, chinese = chapters.read(course / "work/01_model.ipynb"), chapters.read(path)
    assert chapters.code_cells(chinese) == chapters.code_cells(english)
    prose = rules.prose(chinese)
    assert "**注意：**<!---->这里有[小结](#Summary)和[某一节](#Lines,-drawn)的链接，还有" in prose
    assert '## 画直线（line）<a id="Lines,-drawn"></a>' in prose and 'class="origin"' in prose

    chapters.code_cells(chinese)[-1].source = "my_answer = 42"
    chapters.write(chinese, path)
    stored.write_text(stored.read_text("utf-8").replace("祝你顺利", "加油"), "utf-8")
    work.update(course)
    assert "python make.py fresh 01 --language zh" in capsys.readouterr().out and chapters.read(path) == chinese
    assert fresh.main(["1", "--language", "zh"], course) == 0
    assert "加油" in path.read_text("utf-8") and chapters.read(path.with_stem("01_model-old1")) == chinese


def test_students_get_chinese_copies_without_solutions(course, stored):
    student.main([], course)
    folder = course / "_build/student/zh"
    text = nbformat.writes(chapters.read(folder / "01_model.ipynb"))
    assert "换成答案。祝你顺利。" in text and not re.search("秘密|secret|解答", text)
    assert list(folder.glob("mlpcourse-*.whl"))


def test_colab_gets_a_chinese_copy_that_follows_the_english(course, stored):
    settings = course / "_config.yml"
    settings.write_text(settings.read_text("utf-8").replace('url: ""', 'url: "https://github.com/a/b"'), "utf-8")
    rewrite(course, "Good luck.", "Take your time.")
    copy = rules.prose(chapters.read(course / "colab/zh/01_model.ipynb"))
    assert "## 小结" in copy and "Take your time." in copy and "祝你顺利" not in copy
