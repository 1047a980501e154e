"""Controls above a function, without a browser."""

import pytest
from views.kernels import run_stream

from npulab import views
from npulab.views.notebook import WIDGET_MIME


def draw(tile=4096, buffers=2):
    print("tile is", tile)
    return views.timeline(run_stream(n=65536, tile=tile, buffers=buffers)), "**done**"


def test_controls_start_at_the_defaults_and_redraw():
    widget = views.explore(draw, tile=[2048, 4096], buffers=range(1, 4))
    before = widget.output.value
    assert all(part in before for part in ("tile is 4096", "<svg", "<b>done</b>", 'data-draw="1"'))
    widget.controls["tile"].value = 2048
    assert "tile is 2048" in widget.output.value
    assert 'data-draw="2"' in widget.output.value


def test_other_exceptions_are_raised_at_first_and_shown_later():
    with pytest.raises(ZeroDivisionError):
        views.explore(lambda n: 1 / n, n=[0, 1])
    widget = views.explore(lambda n: 1 / n, n=[1, 0])
    widget.controls["n"].value = 0
    assert "npulab-error" in widget.output.value
    assert "ZeroDivisionError" in widget.output.value


def test_each_kind_of_control():
    widget = views.explore(lambda **given: str(given), a=range(2), b=["x"], c={"two": 2}, d=True)
    kinds = [type(control).__name__ for control in widget.controls.values()]
    assert kinds == ["SelectionSlider", "Dropdown", "Dropdown", "Checkbox"]
    assert "{'a': 0, 'b': 'x', 'c': 2, 'd': True}" in widget.output.value


@pytest.mark.parametrize(
    ("choices", "words"), [(5, "needs a range"), ([], "no values"), ([512], "not among")]
)
def test_a_bad_control_is_named(choices, words):
    with pytest.raises((TypeError, ValueError), match=words):
        views.explore(draw, tile=choices)


def test_the_saved_output_is_a_steady_placeholder():
    first, second = (views.explore(draw, tile=[4096])._repr_mimebundle_() for _ in range(2))
    assert first.pop(WIDGET_MIME) != second.pop(WIDGET_MIME)
    assert first == second
    assert "Run this cell" in first["text/html"]
    assert "<img" not in first["text/html"]
    assert "<img" in views.explore(draw, tile=[4096]).with_still()._repr_mimebundle_()["text/html"]


def test_the_stepper_s_buttons_walk_and_wrap():
    widget = views.stepper(run_stream(n=8192))
    back, forward = widget.panel.children[:2]
    forward.click()
    assert "Step 1 of" in widget.output.value
    back.click()
    back.click()
    assert "Every pipe has finished" in widget.output.value


def test_a_quiz_asks_afresh():
    quiz = views.explore(lambda case, guess: case + guess, case=["A", "B"], guess=["?", "!"])
    quiz.asks_afresh("guess").controls["guess"].value = "!"
    assert "A!" in quiz.output.value
    quiz.controls["case"].value = "B"
    assert "B?" in quiz.output.value


def test_a_finding_takes_the_picture_s_place():
    widget = views.explore(draw, tile=[4096, 65536])
    widget.controls["tile"].value = 65536
    assert "Error: capacity" in widget.output.value and "<svg" not in widget.output.value
