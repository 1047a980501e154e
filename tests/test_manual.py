"""The README's kernel runs and draws the README's picture, and the documents' links hold."""

import re
from pathlib import Path

import numpy as np
import pytest

from npulab.course import catalog
from npulab.course.material import installed_course
from npulab.tools.cells import new_namespace, run_cell

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_kernel_draws_the_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = new_namespace()
    run_cell(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], namespace)
    expected = np.exp(namespace["x"].astype(np.float64)).astype(np.float16)
    np.testing.assert_array_equal(namespace["z"], expected)
    run_cell(re.search(r"```cpp\n(.*?)```", README, re.DOTALL)[1], namespace)
    namespace["exp_custom"][1](namespace["x"], z := np.zeros_like(expected), z.size, 16384, 2)
    np.testing.assert_array_equal(z, expected)
    run_cell(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[1], namespace)
    for drawn in (tmp_path / "compare.svg", tmp_path / "journey.svg"):
        shown = ROOT / "docs" / "images" / drawn.name
        texts = {re.sub(r"cell \d+", "", each.read_text("utf-8")) for each in (drawn, shown)}
        assert len(texts) == 1, f"copy {drawn} to {shown}"


def test_it_counts_the_course_rightly():
    sets = [lesson for lesson in catalog.lessons() for _ in catalog.exercises_of(lesson)]
    puzzles = sum(lesson.endswith("p") for lesson in sets)
    counts = len(installed_course().lessons()), puzzles, len(sets) - puzzles - sets.count("18")
    assert "{} lessons, {} puzzles, {} exercises and a project".format(*counts) in README
    chinese = (ROOT / "README.zh.md").read_text(encoding="utf-8")
    assert "共 {} 课、{} 道谜题、{} 道练习".format(*counts) in chinese


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"
