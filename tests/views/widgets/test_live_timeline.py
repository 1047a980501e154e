"""The live timeline without a browser: gestures in, markup out."""

import re

import pytest
from views.kernels import run_chain, run_in_turn, run_stream
from views.reading import click, tips

from npulab import views


def test_a_click_gives_the_source_and_outlines_the_work_that_it_waited_for():
    live = views.live_timeline(run_stream(buffers=1))
    shown = click(live, "adds, tile 2")
    assert (live.record.op, views.tile_of(live.record)) == ("adds", 2)
    assert "asc.adds(z_local, x_local, 1, tile)" in shown
    assert "It waited for</b> <code>data_copy</code> on MTE" in shown
    assert len(re.findall(r'<rect [^>]*fill="none"[^>]*stroke-dasharray', shown)) == 1
    live.click(0, 0)
    assert live.record is None and "It waited for" not in live.output.value


def test_bars_give_their_tiles_and_durations():
    live = views.live_timeline(run_stream(n=4 * 16384, tile=16384))
    click(live, "data_copy, tile 2")
    lasts_us = (live.record.end - live.record.start) / 1850
    assert ">tile 2<" in live.output.value and f"{lasts_us:.2g} µs<" in live.output.value
    assert f"tile 2: {lasts_us:.3f} µs" in live.output.value


@pytest.mark.parametrize("make", [run_in_turn, lambda: run_chain(2, steps=30)])
def test_bars_and_waits_of_every_lane_can_be_clicked(make):
    live = views.live_timeline(make())
    for _, place in tips(live)[1::15]:
        live.click(*place)
        assert "npulab-error" not in live.output.value
    click(live, "data_copy, tile 1")
    core = live.controls["core"]
    core.index = len(core.options) - 1
    assert f">{core.value} (of" in live.output.value and live.record is None


def test_a_click_on_a_wait_says_what_it_was_for():
    live = views.live_timeline(run_stream(n=8192, buffers=1))
    assert "Waiting for MTE2 before" in click(live, "deque on V")


def test_a_click_on_a_late_issue_gives_what_held_the_scalar_unit():
    live = views.live_timeline(run_in_turn(), cores=["vector core 1"])
    held = "held up by <code>cross_core_wait_flag.*fixpipe.*cube core 0"
    assert re.search(held, click(live, "data_copy, tile 0"), re.S)
    for how, holder in [("elements", "[gs]et_value"), ("barrier", "pipe_barrier")]:
        live = views.live_timeline(run_stream(n=256, tile=64, how=how))
        assert re.search(f"held up by <code>{holder}", click(live, "data_copy, tile 2"))
    assert "for no other pipe" in click(live, "data_copy, tile 0")


def test_a_zoom_tells_the_tiles_of_a_crowded_run_apart_and_stays_inside_it():
    live = views.live_timeline(run_stream(n=64 * 300, tile=64))
    whole = tips(live)
    assert "To tell the tiles apart, zoom in" in live.output.value
    live.drag(420, 400)
    assert "To tell the tiles apart" not in live.output.value and click(live, "adds, tile")
    for key in 20 * "+":
        live.press(key)
    for key in ["ArrowLeft", *20 * "-", "ArrowRight"]:
        live.press(key)
    assert tips(live) == whole


def test_colours_by_line_have_the_lines_in_their_legend():
    shown = views.live_timeline(run_stream(), colour="line").output.value
    assert re.search(r">kernels.py:\d+: asc.adds\(z_local, x_local, 1, tile\)</text>", shown)


def test_lighting_the_critical_path_goes_to_a_core_that_it_runs_on():
    live = views.live_timeline(run_stream(4, extra=4096), cores=0)
    live.controls["critical_path"].value = True
    assert live.controls["core"].value == "vector core 3"
    assert "Strong colours mark" in live.output.value
