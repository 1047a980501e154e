"""A still timeline names tiles, waits and lines, at any length."""

import re

from views.kernels import run_in_turn, run_stream
from views.reading import texts

from npulab import views


def test_the_still_names_tiles_waits_and_source_lines():
    words = texts(views.timeline(run_stream(n=3 * 4096, buffers=1, steps=6), skip_launch=True))
    assert {"tile 0", "tile 2", "waits for MTE2", "time (µs)"} <= set(words)
    assert "x_local = in_queue.deque(asc.half)" in words


def test_a_pipe_is_shown_waiting_for_the_real_cause():
    words = texts(views.timeline(run_in_turn()))
    assert words.count("waits for cube core") >= 2
    assert "waits for S" not in words


def test_the_default_core_is_the_one_that_holds_the_run_back():
    assert "vector core 0 (of 4)" in texts(views.timeline(run_stream(4)))
    assert "vector core 3 (of 4)" in texts(views.timeline(run_stream(4, extra=32768)))


def test_a_long_run_makes_a_small_picture():
    assert len(views.summary(run_stream(n=64 * 1000, tile=64)).html()) < 40_000


def test_a_timeline_drops_labels_that_do_not_fit():
    for run in (run_stream(n=65536, buffers=1), run_in_turn()):
        assert not re.search(r">(:\d+|for \w+)<", views.timeline(run).svg())


def test_too_many_tiles_are_coloured_by_job_until_one_zooms_in():
    run = run_stream(n=128 * 1024, tile=1024)
    assert views.GREEN not in views.timeline(run).svg()
    assert views.GREEN in views.timeline(run, tiles=range(4)).svg()


def test_the_legend_gives_each_colour_s_tiles():
    words = texts(views.timeline(run_stream(n=7 * 4096)))
    assert "tile 0, 6, …" in words and "tile 1, 7, …" not in words


def test_a_block_beyond_the_chip_is_drawn_on_the_core_that_ran_it():
    run = run_stream(cores=50, n=4096)
    assert views.timeline(run, cores=49).svg() == views.timeline(run, cores=1).svg()
    assert "vector core 49" in views.step_picture(run, 0, core=49).alt
