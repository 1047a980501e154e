"""The widgets, without a browser. The course's browser test drives them in JupyterLab."""

import re

import pytest
from views.kernels import run_stream

from npulab import KernelError, views
from npulab.views.notebook import WIDGET_MIME
from npulab.views.widgets import sweeps


def draw(tile=4096, buffers=2):
    print("tile is", tile)
    return views.timeline(run_stream(n=65536, tile=tile, buffers=buffers)), "**done**"


def room(widget):
    return int(re.search(r"min-height:(\d+)px", widget.output.value)[1])


def test_controls_start_at_the_defaults_and_redraw():
    widget = views.explore(draw, tile=[2048, 4096], buffers=range(1, 4))
    before = widget.output.value
    assert all(part in before for part in ("tile is 4096", "<svg", "<b>done</b>", 'data-draw="1"'))
    widget.controls["tile"].value = 2048
    assert "tile is 2048" in widget.output.value
    assert 'data-draw="2"' in widget.output.value


def test_a_finding_takes_the_picture_s_place_and_keeps_its_room():
    widget = views.explore(draw, tile=[4096, 65536])
    height = room(widget)
    widget.controls["tile"].value = 65536
    assert "npulab-finding" in widget.output.value
    assert "capacity" in widget.output.value
    assert room(widget) == height > 200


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


def test_a_sweep_gives_a_list_or_a_grid_and_skips_only_what_it_is_told():
    def cycles(tile):
        return run_stream(n=65536, tile=tile).cycles

    assert views.sweep(lambda a, b: a * b, [1, 2], range(3)) == [[0, 1, 2], [0, 2, 4]]
    assert views.sweep(cycles, [8192, 65536], skip="capacity") == [cycles(8192), None]
    with pytest.raises(KernelError):
        views.sweep(cycles, [65536], skip="race")


@pytest.mark.parametrize(("seconds_a_case", "expected"), [(0.1, []), (1.5, ["2 of 3 runs", ""])])
def test_a_sweep_shows_progress_only_once_it_is_slow(monkeypatch, seconds_a_case, expected):
    done, bars = [], []
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: seconds_a_case * len(done))})
    monkeypatch.setattr(sweeps, "time", clock)
    token = sweeps.progress_sink.set(bars.append)
    views.sweep(done.append, range(3))
    sweeps.progress_sink.reset(token)
    assert [bar.rpartition("> ")[2] for bar in bars] == expected


def test_expect_error_shows_the_finding_and_insists_on_it(capsys):
    with views.expect_error("capacity"):
        run_stream(n=65536, tile=65536)
    assert capsys.readouterr().out.startswith("Error: capacity (on purpose")
    with pytest.raises(KernelError), views.expect_error("race"):
        run_stream(n=65536, tile=65536)
    with pytest.raises(AssertionError, match="ran cleanly"), views.expect_error():
        run_stream(n=4096)
