"""A run in words and tables: the right line, its warnings once, and no idle verdict."""

import numpy as np
from views.kernels import run_stream

import npulab
from npulab import asc, views
from npulab.views import blocks, splits

GM = asc.GlobalAddress


@asc.jit
def fetch(local, source, count: int):
    asc.data_copy(local, source, count)


@asc.jit
def twice(x: GM, z: GM, count: int, hang: asc.ConstExpr[bool]):
    x_gm, z_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    z_gm.set_global_buffer(z)
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, 1, 8192)
    local = queue.alloc_tensor(asc.half)
    fetch(local, x_gm, count)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(z_gm, local, count)
    if hang:
        asc.wait_flag(asc.HardEvent.V_MTE3, 3)
    queue.free_tensor(local)


def run_twice(n=4096, count=4096, hang=False):
    with npulab.simulate(strict=False) as run:
        twice[1](np.ones(4096, np.float16), np.zeros(n, np.float16), count, hang)
    return run


def test_pictures_and_tables_give_the_call_that_led_into_a_helper():
    run = run_twice()
    load = next(r for r in run.launches[0].records() if r.op == "data_copy")
    place, call = load.site.place, "asc.data_copy(local, source, count) ← fetch(local, x_gm, "
    for shown in (views.timeline(run).svg(), views.line_table(run).plain()):
        assert place in shown and call in shown
    assert f"{place}: {call}" in views.timeline(run).html(live=True)


def test_a_kernel_that_hangs_gets_no_time_and_no_verdict():
    run = run_twice(hang=True)
    assert views.diagnose(run).bottleneck == "error"
    shown = views.summary(run).plain()
    assert "Error: deadlock" in shown
    assert "µs" not in shown and "overhead" not in shown
    assert "µs" not in views.difference(run_twice(), run).plain()


def test_a_wrong_answer_can_be_shown_without_its_speed():
    assert "overhead" in views.summary(run_twice()).plain()
    assert "overhead" not in views.summary(run_twice(), verdict=False).plain()


def test_pictures_show_their_run_s_warnings_once():
    run, z = run_twice(n=65, count=80), np.zeros(65, np.float16)
    pictures = [blocks.stored(run, "z", z), splits.split(run, "z", z), views.timeline(run)]
    for shown in (*pictures, views.compare({"a": run, "b": run}), views.summary(run)):
        assert shown.html().count("Warning: tail-overrun") == 1
    assert "Warning" not in views.timeline(run_twice()).html()
    assert "Warning" not in views.timeline(run).without_warnings().html()


def test_a_second_cause_is_named_once():
    with npulab.simulate(timing_only=True) as run:
        run_stream(n=16384, tile=128)
    assert [other.bottleneck for other in views.diagnose(run).also] == ["idle cores"]


def test_launches_with_different_bottlenecks_each_get_a_verdict():
    with npulab.simulate(timing_only=True) as run:
        run_stream(n=16384, tile=128)
        run_stream(n=65536, tile=8192, steps=200)
    assert "in launch 2 of 2" in views.diagnose(run).verdict
    assert "tiny transfers" in views.summary(run).plain()


def test_the_profile_for_a_terminal_has_plain_bars():
    text = views.profile_text(run_stream())
    assert "###" in text
    assert {letter for letter in text if not letter.isascii()} <= {"µ", "…"}
