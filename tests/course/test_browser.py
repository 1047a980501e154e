"""Lessons with each kind of control, in real JupyterLab. move_widgets.py tries all the others."""

import pytest

from npulab.course.material import installed_course

COURSE = installed_course()


@pytest.fixture(scope="module")
def lab(browser):
    with browser.jupyterlab([COURSE.root / "notebooks"]) as started:
        yield started


@pytest.mark.parametrize("lesson", ["02", "03"])
def test_the_lesson_runs_and_each_widget_answers(lab, lesson):
    with lab.open(f"notebooks/{COURSE.find(lesson).name}") as shown:
        shown.run_all()
        assert shown.errors() == []
        assert shown.widgets(), "every lesson has a widget"
        for number, widget in enumerate(shown.widgets(), 1):
            changes = []
            for control in shown.controls(widget):
                changes.append(shown.move(widget, control))
                assert shown.errors() == []
            assert any(changes), f"no control changes the picture of widget {number}"

        if lesson == "02":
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
    with lab.open(f"notebooks/{COURSE.find('01').name}") as shown:
        page = shown.page
        cpp = page.locator(".jp-CodeCell .cm-content", has_text="%%ascendc")
        python = page.locator(".jp-CodeCell .cm-content", has_text="import npulab").first
        for editor, mark in ((cpp, "//"), (python, "#")):
            line = editor.locator(".cm-line").nth(2)
            line.click()
            page.keyboard.press("Control+/")
            line.get_by_text(mark).first.wait_for()
            assert line.inner_text().startswith(f"{mark} ")
        page.keyboard.press("Control+Home")
        page.keyboard.type("%%ascendc\n")
        page.locator(".jp-mod-active .cm-content[data-language=cpp]").wait_for()
