"""A learner's days with the course, in real JupyterLab under Chromium."""

import pytest
from course.handing import grade

from npulab.cli import main
from npulab.course.authoring.solutions import Solution
from npulab.course.material import installed_course

TOUR = installed_course().find("00").name
PANEL = "window.jupyterapp.shell.currentWidget"
TAB_PREFIX = """getComputedStyle(document.querySelector(
    '#jp-main-dock-panel .lm-mod-current .lm-TabBar-tabLabel'), '::before').content"""


@pytest.fixture
def folder(tmp_path):
    assert main(["init", str(tmp_path / "my course")]) == 0
    return tmp_path / "my course"


def text_of(shown):
    return shown.page.evaluate(f"{PANEL}.node.innerText")


def test_an_exercise_solved_and_downloaded_gets_the_marks_that_it_showed(browser, folder, tmp_path):
    answer = Solution(installed_course().find("00", "solutions")).sections["00.1"].answer
    typed = "\n".join(line for line in answer.source.split("\n") if "###" not in line)
    with browser.serving(folder) as lab:
        with lab.open(f"exercises/{TOUR}") as shown:
            assert "Exercises" in lab.page.evaluate(TAB_PREFIX)
            lab.page.evaluate(
                f"""([id, code]) => [...{PANEL}.model.cells]
                    .find(cell => cell.id == id).sharedModel.setSource(code)""",
                [answer.id, typed],
            )
            shown.run_all()
            assert "Exercise 00.1 passes: 2 of 2 marks" in text_of(shown)
            shown.save()
            with lab.page.expect_download() as download:
                lab.page.evaluate("window.jupyterapp.commands.execute('docmanager:download')")
            handed_in = download.value.path().read_bytes()
        with lab.open("notebooks/index.ipynb") as shown:
            assert "Exercises" not in lab.page.evaluate(TAB_PREFIX)
            shown.run_all()
            assert "Passed: 00.1." in text_of(shown)
        assert "official Jupyter news" not in lab.page.inner_text("body")
    row = grade(tmp_path, {f"ada/{TOUR}": handed_in})["ada"]
    assert (row.marks[0].points, row.problems) == (2, [])


def test_a_saved_lesson_reopens_with_its_pictures_after_a_restart(browser, folder):
    pictures = f"{PANEL}.node.querySelectorAll('.jp-OutputArea-output :is(svg, img)').length"
    with browser.serving(folder) as lab, lab.open(f"notebooks/{TOUR}") as shown:
        given = lab.page.evaluate(pictures)
        shown.run_all()
        assert shown.widgets()
        shown.save()
    with browser.serving(folder) as lab, lab.open(f"notebooks/{TOUR}") as shown:
        lab.page.wait_for_function(f"!{PANEL}.node.innerText.includes('Loading widget')")
        assert "Error displaying widget" not in text_of(shown)
        assert lab.page.evaluate(pictures) >= given > 0
