"""Charts are matplotlib, and owe nothing to the host's fonts or settings."""

import re

import matplotlib
import numpy as np
from views.kernels import run_in_turn, run_stream

from npulab import views
from npulab.views import style


def plot():
    return views.Plot("T", "x", "y").line([1, 2, 4], [3, 1, 2], "ours").mark(2, 1, "best")


def test_what_is_drawn_on_the_axes_shows():
    chart = plot()
    before = chart.svg()
    assert chart.svg() == before
    chart.ax.fill_between([1, 4], [0, 0], [1, 1], label="theirs", color=views.GREEN)
    chart.ax.set_xticks([3], ["three"])
    assert all(f">{word}<" in chart.svg() for word in ("ours", "theirs", "three"))
    chart.ax.imshow(np.eye(2), aspect="auto")
    assert "<image" in chart.svg()


def test_bars_and_heat_maps_hold_their_values_in_their_axes():
    stacked = views.bars("T", "ab", {"x": [1, 2], "y": [3, 4]}, "B", stacked=True)
    assert [(b.get_x(), b.get_width()) for b in stacked.ax.patches] == [
        (0, 1),
        (0, 2),
        (1, 3),
        (2, 4),
    ]
    heat = views.heatmap("T", [[1, None]], "a", "cd")
    assert heat.ax.collections[0].get_array().ravel().tolist() == [1, None]


def test_the_user_s_settings_neither_change_a_chart_nor_are_changed():
    ours = plot().svg()
    with matplotlib.rc_context({"font.size": 30, "font.family": "serif", "axes.grid": True}):
        assert plot().svg() == ours
        assert matplotlib.rcParams["font.size"] == 30


def test_a_dark_theme_turns_paper_and_ink_and_keeps_colours_that_mean_something():
    rules = dict(re.findall(r"\[fill='(#\w+)'\]\{fill:(#\w+)\}", plot().svg()))
    assert rules[style.PAPER] < "#303030" and rules[style.INK] > "#d0d0d0"
    assert not {views.BLUE, style.ink_on(views.BLUE), style.heat(0.3)} & rules.keys()


def test_a_timeline_drops_labels_that_do_not_fit():
    for run in (run_stream(n=65536, buffers=1), run_in_turn()):
        assert not re.search(r">(:\d+|for \w+)<", views.timeline(run).svg())


def test_too_many_tiles_are_coloured_by_job_until_one_zooms_in():
    run = run_stream(n=128 * 1024, tile=1024)
    assert views.GREEN not in views.timeline(run).svg()
    assert views.GREEN in views.timeline(run, tiles=range(4)).svg()
