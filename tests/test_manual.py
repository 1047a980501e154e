"""The README's kernel runs and draws the README's picture, and the documents' links hold."""

import re
from pathlib import Path

import numpy as np
import pytest

from npulab.course import catalog
from npulab.tools.cells import new_namespace, run_cell

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_kernel_draws_the_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = new_namespace()
    run_cell(re.search(r"```python\n(.*?)```", README, re.DOTALL)[1], namespace)
    expected = np.exp(namespace["x"].astype(np.float64)).astype(np.float16)
    np.testing.assert_array_equal(namespace["z"], expected)
    run_cell(re.search(r"```cpp\n(.*?)```", README, re.DOTALL)[1], namespace)
    namespace["exp_custom"][1](namespace["x"], z := np.zeros_like(expected), z.size, 16384, 2)
    np.testing.assert_array_equal(z, expected)
    drawn, shown = tmp_path / "compare.svg", ROOT / "docs" / "images" / "compare.svg"
    assert drawn.read_text("utf-8") == shown.read_text("utf-8"), f"copy {drawn} to {shown}"


def test_it_counts_the_course_rightly():
    assert len(catalog.lessons()) == 19
    assert "Nineteen lessons" in README
    count = sum(len(catalog.exercises_of(lesson)) for lesson in catalog.lessons())
    assert f"{count} exercises" in README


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
