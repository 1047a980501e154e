"""The live timeline without a browser, and the difference of two runs."""

import re

import numpy as np
import pytest
from views.kernels import run_chain, run_in_turn, run_stream

from npulab import asc, views
from npulab.profile.critical_path import critical_times_us
from npulab.views.notebook import WIDGET_MIME, drop_widgets


def click(live, op, tile):
    codes = np.frombuffer(live.scene["codes"], "<i4").reshape(-1, 4)
    wanted = (codes[:, 1] == tile) & (codes[:, 3] == live.scene["words"].index(op))
    live.selected = int(np.flatnonzero(wanted)[0])


def test_a_click_gives_the_source_and_the_work_that_it_waited_for():
    live = views.live_timeline(run_stream(buffers=1))
    click(live, "adds", 2)
    adds = live.record
    assert (adds.op, views.tile_of(adds)) == ("adds", 2)
    assert "asc.adds(z_local, x_local, 1, tile)" in live.details
    live.selected = live.awaited
    assert live.record.op == "data_copy"
    assert live.record.end == pytest.approx(adds.start)


@pytest.mark.parametrize("make", [run_in_turn, lambda: run_chain(2, steps=30)])
def test_each_lane_is_in_order_and_each_of_its_items_can_be_clicked(make):
    live = views.live_timeline(make())
    times = np.frombuffer(live.scene["times"], "<f8").reshape(-1, 2)
    for lane in live.scene["lanes"]:
        assert (np.diff(times[lane["from"] : lane["to"]].ravel()) > -1e-9).all()
    for live.selected in range(0, len(times), 7):
        assert "µs" in live.details
    live.core = live.choices[-1]
    assert {lane["core"] for lane in live.scene["lanes"]} == {live.choices[-1]}
    assert live.record is None


def test_a_click_on_a_late_issue_gives_what_held_the_scalar_unit():
    live = views.live_timeline(run_in_turn(), cores=["vector core 1"])
    click(live, "data_copy", 0)
    assert re.search(
        "held up by <code>cross_core_wait_flag.*fixpipe.*cube core 0", live.details, re.S
    )
    for how, holder in [("elements", "[gs]et_value"), ("barrier", "pipe_barrier")]:
        live = views.live_timeline(run_stream(n=256, tile=64, how=how))
        click(live, "data_copy", 2)
        assert re.search(f"held up by <code>{holder}", live.details)
    click(live, "data_copy", 0)
    assert "for no other pipe" in live.details
    lasts_us = (live.record.end - live.record.start) / live._run.device.clock_mhz
    assert f"tile 0: {lasts_us:.3f} µs" in live.details


def test_pictures_in_one_page_share_no_id():
    picture = views.timeline(run_stream(buffers=1))
    pages = [picture.html(live=True) for _ in range(2)]
    ids = [re.search(r'id="(.*?)"', page)[1] for page in pages]
    assert ids[0] != ids[1] and set(re.findall(r"url\(#(.*?)\)", pages[0])) == {ids[0]}


def test_lighting_the_critical_path_goes_to_a_core_that_it_runs_on():
    live = views.live_timeline(run_stream(4, extra=4096), cores=0)
    live.critical_path = True
    assert live.core == "vector core 3"


def test_saving_drops_our_widgets_and_no_others():
    ours = views.live_timeline(run_stream())._repr_mimebundle_()
    theirs = {WIDGET_MIME: {}, "text/plain": "IntSlider()"}
    cells = [{"outputs": [{"data": ours}, {"data": theirs}, {"text": "a stream"}]}, {}]
    drop_widgets({"type": "notebook", "content": {"cells": cells}})
    assert WIDGET_MIME in theirs and WIDGET_MIME not in ours
    assert "<img" in ours["text/html"]


@pytest.mark.parametrize("make", [run_stream, run_in_turn, lambda: run_chain(3)])
def test_the_critical_path_shares_out_all_of_a_run_s_time(make):
    run = make()
    times_us = critical_times_us(run).values()
    assert min(times_us) >= 0
    assert sum(times_us) == pytest.approx(run.time_us)


def test_the_difference_leads_with_the_line_that_changed():
    shown = views.difference(run_stream(steps=30), run_stream(steps=10)).plain()
    first_line = shown.partition("by line (µs)\n")[2].splitlines()[1]
    assert "asc.adds(z_local, z_local, 1, tile)" in first_line and "−" in first_line
    assert "by line" not in views.difference({"a": run_stream(), "b": run_stream()}).plain()
    with pytest.raises(TypeError, match="two runs"):
        views.difference(run_stream())


def test_of_lines_that_read_the_same_the_difference_names_the_slower():
    @asc.jit
    def fill(turns: int):
        t = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8192)
        asc.duplicate(t, 1.0, 8192)
        for _ in range(turns):
            asc.duplicate(t, 1.0, 8192)

    slow = fill[1](20)
    in_loop = max(site.line for _pipe, site in critical_times_us(slow) if site)
    assert f":{in_loop} " in views.difference(slow, fill[1](0)).plain()
