"""Editions in other languages: made from catalogues, and true to the English."""

import ast
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from babel.messages.pofile import read_po, write_po
from course.handing import FULL, NAME, grade, hand_ins, points

import npulab
from npulab import language
from npulab.cli import main
from npulab.course import material, starter
from npulab.course.authoring import catalogues, notebooks
from npulab.course.install.edition import Edition, comments, paragraphs
from npulab.course.saved import read_saved
from npulab.testing import Mismatch, assert_matches
from npulab.tools.cells import CPP_CELL, python_of, run_cells
from npulab.views import markup

PREDICTION = """from npulab import views
views.predict(
    "What happens if a tile is **big**?",
    {"It is": "Fewer `copies`.", "It is not": "1 < 2"},
    answer="It is",
)"""


@pytest.mark.parametrize("code", language.LANGUAGES[1:])
def test_no_translation_is_stale_or_loses_a_number_formula_link_or_name(code, capsys):
    assert main(["author", "catalogues", "--check", "--lang", code]) == 0, capsys.readouterr().out


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("1,024", "1024", "number"),
        ("x^2", "x^3", "formula"),
        ("01_add", "01_加", "link"),
        ("`asc.add`", "asc.add", "code"),
        ("{count:,}", "{n}", "field"),
    ],
)
def test_what_a_translation_loses_is_named(old, new, kind):
    english = "Two [tiles](01_add.ipynb) of 1,024 B give $x^2$ by `asc.add`, {count:,} times."
    chinese = "用 `asc.add` 对 2 个 1,024 B 的[分块](01_add.ipynb)求 $x^2$。共 {count:,} 次。"
    assert catalogues.lost(english, chinese) == []
    assert f"the {kind} " in catalogues.lost(english, chinese.replace(old, new))[0]


def test_code_and_formulas_are_no_paragraphs():
    text = "# Title\n\nOne\ntwo.\n```cpp\nint a;\n\nint b;\n```\n\n$$\nx\n$$\n\n- Last\n"
    assert paragraphs(text) == ["# Title", "One\ntwo.", "- Last"]


def bare(source):
    """The code and the place of each statement, with no comment or docstring."""
    if CPP_CELL.match(source):
        return [line.partition("//")[0] for line in source.split("\n")]
    tree = ast.parse(python_of(source))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.dump(tree), [node.lineno for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def test_the_course_keeps_its_code_its_line_numbers_and_its_markers():
    course, edition, changed = material.installed_course(), Edition("zh"), 0
    sources = [(course.root / "solutions" / "helpers.py").read_text("utf-8")]
    for folder in ("notebooks", "exercises", "solutions"):
        sources += [
            c for path in course.notebooks(folder) for c in read_saved(path.read_bytes()).code
        ]
    for english in set(sources):
        if (other := edition.code(english)) != english:
            changed += 1
            assert bare(other) == bare(english)
            for marker in ("### ", "YOUR CODE HERE", "# npulab.hint"):
                assert other.count(marker) == english.count(marker)
    assert changed > 100


def test_only_comments_and_docstrings_are_offered():
    python = 'def f():\n    """Why."""\n    return "# a", 7 // 2  # how\n# npulab.hint("01.1")'
    assert comments(python) == ['"""Why."""', "# how"]
    assert comments('%%ascendc\n#include "a//b.h"  // why') == ["// why"]
    assert catalogues.lost("# one line", "# 两\n行")
    assert catalogues.lost("# one line", "一行")


def test_bold_needs_no_space_beside_it():
    assert markup.inline("然后**停滞**在") == "然后<b>停滞</b>在"


def test_untouched_exercises_are_known_in_each_language(tmp_path):
    for code in language.LANGUAGES:
        assert main(["init", str(tmp_path / "class" / code), "--lang", code]) == 0
    helpers = tmp_path / "class" / "zh" / "exercises" / "helpers.py"
    assert "搬入" in helpers.read_text("utf-8")
    found = hand_ins(tmp_path / "class", as_class=True)
    assert found["zh"].untouched == found["en"].untouched > {"01", "01p", "14"}

    assert main(["init", str(tmp_path / "class" / "zh"), "--lang", "en"]) == 0
    assert "搬入" not in helpers.read_text("utf-8")
    assert not list(tmp_path.rglob("*.new*"))


def test_a_starter_with_a_translated_docstring_reads_as_the_starter():
    english = 'def f(x):\n    """Why."""\n    return x  # how'
    other = english.replace("Why.", "原因。").replace("how", "做法")
    assert starter._reads_as(english, run_cells([other])["f"])


def marked(english):
    """A stand-in for a translation: it keeps all that must be kept."""
    return re.sub(r"^[^`]*?[A-Za-z](?= |\.?$)", lambda word: f"{word[0]}译", english, count=1)


@pytest.fixture
def translated(own_sample, monkeypatch, tmp_path):
    lesson = notebooks.read(own_sample.find("90"))
    lesson.cells[1:] = [notebooks.nbformat.v4.new_code_cell(PREDICTION)]
    own_sample.find("90").write_text(notebooks.as_text(lesson), "utf-8")
    assert main(["author", "execute"]) == 0
    monkeypatch.setattr(language, "LOCALES", tmp_path / "locales")
    monkeypatch.setattr(material, "installed_course", lambda: own_sample)
    catalogues.maintain(own_sample, "zh", [], write=True)
    for file in (tmp_path / "locales" / "zh").iterdir():
        with file.open("rb") as stream:
            stored = read_po(stream)
        for message in filter(lambda message: message.id, stored):
            message.string = marked(message.id)
        with file.open("wb") as stream:
            write_po(stream, stored)
    language._read.cache_clear()
    return own_sample


def test_an_edition_has_the_same_code_outputs_and_marks(translated, tmp_path, monkeypatch, capsys):
    mine = tmp_path / "mine"
    assert main(["init", str(mine), "--lang", "zh", "--solutions"]) == 0
    assert main(["init", str(mine)]) == 0
    for folder in ("notebooks", "exercises", "solutions"):
        english, other = (
            read_saved((r / folder / NAME).read_bytes()) for r in (translated.root, mine)
        )
        assert list(map(bare, other.code)) == list(map(bare, english.code))
        assert other.shown == english.shown
        assert all("译" in cell for cell in other.prose)
    saved = json.dumps(json.loads((mine / "notebooks" / NAME).read_bytes()), ensure_ascii=False)
    assert "It译 is not" in saved

    # The kernels must find these catalogues, and then say what the copy was saved with.
    startup = tmp_path / "ipython" / "profile_default" / "startup" / "locales.py"
    code = f"import npulab.language as l; l.LOCALES = l.Path({str(language.LOCALES)!r})"
    material.write_text(startup, code)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    nbval = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env"]
    assert subprocess.run([*nbval, "notebooks", "solutions"], cwd=mine, check=False).returncode == 0
    monkeypatch.chdir(mine / "exercises")
    npulab.hint("90.4")
    assert "Hint译 1 of 3\nA译 last" in capsys.readouterr().out
    assert (
        points(grade(tmp_path, {"ada/a.ipynb": (mine / "solutions" / NAME).read_bytes()})["ada"])
        == FULL
    )

    path = translated.find("90")
    path.write_bytes(path.read_bytes().replace(b"How large should", b"How small should"))
    assert catalogues.maintain(translated, "zh", ["90"], write=False) == 1
    assert "'This kernel copies a vector" in capsys.readouterr().out


def test_braces_in_a_paragraph_are_no_field(monkeypatch):
    english = "Pass `{1, 8}`, and then {0}."
    monkeypatch.setitem(language.translations("zh"), english, "传入 `{1, 8}` 和 {0}。")
    cell = {"cell_type": "markdown", "source": [english]}
    made = Edition("zh").notebook(json.dumps({"cells": [cell]}).encode())
    assert json.loads(made)["cells"][0]["source"] == ["传入 `{1, 8}` 和 {0}。"]


def test_the_test_kit_speaks_english_as_its_saved_outputs_do(monkeypatch):
    monkeypatch.setenv(language.LANGUAGE_VARIABLE, "zh")
    with pytest.raises(Mismatch) as caught:
        assert_matches(lambda x: None, abs)
    assert str(caught.value).isascii()
    assert language._("right") == "正确"


def test_the_tuner_speaks_english_as_its_saved_outputs_do(monkeypatch):
    monkeypatch.setenv(language.LANGUAGE_VARIABLE, "zh")
    with pytest.raises(ValueError, match="none of the 1 settings") as caught:
        npulab.tune(lambda x, tile: None, (np.ones(8),), {"tile": [8]}, expected=np.ones(8))
    assert str(caught.value).isascii()
