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


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """A server is slow to start, so the tests share it."""
    folder = tmp_path_factory.mktemp("lab") / "my course"
    assert main(["init", str(folder)]) == 0
    with browser.serving(folder) as started:
        yield started


def text_of(shown):
    return shown.page.evaluate(f"{PANEL}.node.innerText")


def test_an_exercise_solved_and_downloaded_gets_the_marks_that_it_showed(lab, tmp_path):
    answer = Solution(installed_course().find("00", "solutions")).sections["00.1"].answer
    typed = "\n".join(line for line in answer.source.split("\n") if "###" not in line)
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


def test_a_saved_lesson_reopens_with_its_pictures_after_a_restart(lab):
    pictures = f"{PANEL}.node.querySelectorAll('.jp-OutputArea-output :is(svg, img)').length"
    with lab.open(f"notebooks/{TOUR}") as shown:
        given = lab.page.evaluate(pictures)
        shown.run_all()
        assert shown.widgets()
        shown.save()
    lab.page.reload()  # the kernel has ended, and now the page forgets its widgets too
    lab.page.wait_for_function("window.jupyterapp !== undefined")
    with lab.open(f"notebooks/{TOUR}") as shown:
        lab.page.wait_for_function(f"!{PANEL}.node.innerText.includes('Loading widget')")
        assert "Error displaying widget" not in text_of(shown)
        assert lab.page.evaluate(pictures) >= given > 0


def test_a_lesson_runs_and_each_widget_answers(lab):
    """move_widgets.py tries the other lessons' widgets, with no browser."""
    with lab.open(f"notebooks/{installed_course().find('02').name}") as shown:
        shown.run_all()
        assert shown.errors() == []
        assert shown.widgets(), "every lesson has a widget"
        for number, widget in enumerate(shown.widgets(), 1):
            changes = []
            for control in shown.controls(widget):
                changes.append(shown.move(widget, control))
                assert shown.errors() == []
            assert any(changes), f"no control changes the picture of widget {number}"

        assert any(shows_ub_overflow(shown, widget) for widget in shown.widgets())
        assert shown.errors() == []


def shows_ub_overflow(shown, widget):
    """Whether taking its sliders to their ends brings up a capacity finding in the widget."""
    for slider in widget.locator(".noUi-handle").all():
        shown.move(widget, slider, "End")
        if any("capacity" in text for text in widget.locator(".npulab-finding").all_inner_texts()):
            return True
    return False


def test_an_ascendc_cell_is_edited_as_cpp(lab):
    with lab.open(f"notebooks/{installed_course().find('14').name}") as shown:
        page = shown.page
        cpp = page.locator(".jp-CodeCell .cm-content", has_text="%%ascendc").first
        python = page.locator(".jp-CodeCell .cm-content", has_text="import numpy").first
        for editor, mark in ((cpp, "//"), (python, "#")):
            line = editor.locator(".cm-line").nth(2)
            line.click()
            page.keyboard.press("Control+/")
            line.get_by_text(mark).first.wait_for()
            assert line.inner_text().startswith(f"{mark} ")
        page.keyboard.press("Control+Home")
        page.keyboard.type("%%ascendc\n")
        page.locator(".jp-mod-active .cm-content[data-language=cpp]").wait_for()
