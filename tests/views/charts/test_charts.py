"""Charts are matplotlib, and owe nothing to the host's fonts or settings."""

import re

import matplotlib
import numpy as np
from views.reading import texts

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


def test_many_points_make_a_small_picture():
    x = np.linspace(-20, 20, 63488)
    plot = views.Plot("T", "x", "y").scatter(x, np.sin(977 * x)).line(x, np.cos(x))
    assert len(plot.html()) < 60_000


def test_ticks_are_round_unless_they_are_given_or_swept():
    def ticks(x, **options):
        return texts(views.Plot("", "", "", y_ticks=[], **options).line(x, np.ones(len(x))))

    assert ticks([0, 0.95])[:3] == ["0", "0.1", "0.2"]
    assert ticks([1, 90], log_x=True) == ["1", "2", "5", "10", "20", "50", "100"]
    assert ticks([512, 2048, 8192], log_x=True) == ["512", "2,048", "8,192"]
    assert ticks([0, 3], x_ticks={1: "一", 2: "two"}) == ["一", "two"]


def test_eight_series_have_eight_colours():
    chart = views.Plot("T", "x", "y")
    for number in range(8):
        chart.scatter([number], [number])
    assert len({line.get_color() for line in chart.ax.lines}) == 8


def test_tick_labels_that_would_touch_are_dropped():
    names = {n: f"a long name, {n}" for n in range(40)}
    shown = set(texts(views.Plot("T", "x", "y", x_ticks=names).line([0, 39], [0, 1])))
    assert 4 < len(shown & set(names.values())) < 10
