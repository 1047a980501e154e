"""What a learner is told about a run: the right line, no idle verdict, and a step that fits."""

import numpy as np
import pytest
from views.kernels import run_stream, stream

import npulab
from npulab import KernelError, asc, views
from npulab.course.testing import assert_fails, load_answer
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
    place, call = load.site.callers[-1].place, "fetch(local, x_gm, count) → asc.data_copy("
    for shown in (views.timeline(run).svg(), views.line_table(run).plain()):
        assert place in shown and call in shown
    assert f"{load.site.place}, called from {place}" in views.timeline(run).html(live=True)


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


def test_launches_with_different_bottlenecks_each_get_a_verdict():
    with npulab.simulate(timing_only=True) as run:
        run_stream(n=16384, tile=64)
        run_stream(n=65536, tile=8192, steps=200)
    assert "in launch 2 of 2" in views.diagnose(run).verdict
    assert "tiny transfers" in views.summary(run).plain()


def test_no_second_buffer_is_advised_where_it_does_not_fit():
    def run(tile, buffers):
        return run_stream(8, n=2**18, tile=tile, buffers=buffers, steps=8)

    full = run(32768, 1)
    assert "no room in UB" in views.diagnose(full).mend
    with pytest.raises(KernelError, match="capacity"):
        run(32768, 2)
    assert run(16384, 2).cycles < 0.9 * full.cycles


def test_a_full_l0b_is_not_told_to_double():
    answer = load_answer("09_1.3", ("parts * base_k)) * base_k", "k * 99)) * 256"))
    with npulab.simulate(timing_only=True) as run:
        answer(np.zeros((768, 512), np.float16), np.zeros((512, 1024), np.float16))
    mend = views.diagnose(run).mend
    assert "two buffers" in mend and ("`b2`" not in mend or "no room in L0B" in mend)


def test_a_long_job_on_one_core_wants_cores_unless_the_task_forbids_them():
    run = assert_fails("01.3", load_answer("01.3", starter=True), "fast", "Launch more cores").run
    assert views.diagnose(run, max_cores=1).bottleneck == "no overlap"


def test_a_conflict_of_a_quarter_of_the_run_is_named():
    spacer = "pipe.init_buffer(spacer, 256)"
    first = "pipe.init_buffer(y_queue, 2, 4096 * 4)"
    earlier = f"pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), 256)\n    {first}"
    answer = load_answer("05.3", (spacer, "pass"), (first, earlier))
    assert_fails("05.3", answer, "fast", "Bank conflicts")


def test_an_error_or_an_interrupt_shows_once_as_a_box_with_a_one_line_traceback(capsys):
    @asc.jit
    def stopped(n: int):
        raise KeyboardInterrupt

    x = np.zeros(65536, np.float16)
    for launch, words in (
        (lambda: stream[1](x, x.copy(), 65536, 65536, 2, 1, 0, "plain"), "Error: capacity\n"),
        (lambda: stopped[1](1), ": raise KeyboardInterrupt\n"),
    ):
        with pytest.raises((KernelError, KeyboardInterrupt)) as caught:
            launch()
        assert len(caught.value._render_traceback_()) == len(caught.value._render_traceback_()) == 1
        assert capsys.readouterr().out.count(words) == 1


def test_a_quiz_asks_afresh():
    quiz = views.explore(lambda case, guess: case + guess, case=["A", "B"], guess=["?", "!"])
    quiz.asks_afresh("guess").controls["guess"].value = "!"
    assert "A!" in quiz.output.value
    quiz.controls["case"].value = "B"
    assert "B?" in quiz.output.value
