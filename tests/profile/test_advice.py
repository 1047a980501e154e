"""The step that a diagnosis or a check advises fits the kernel, and makes it faster."""

from itertools import pairwise

import numpy as np
import pytest
from views.kernels import run_stream

import npulab
from npulab import KernelError, views
from npulab.course.catalog import get_baseline, get_exercise
from npulab.course.checker import case_rng, try_case
from npulab.course.report import shape_remark
from npulab.course.testing import assert_fails, load_answer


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


def advice_and_cycles(name, edits, starter):
    """What a check says to try on an answer, and what its timed cases take."""
    exercise, answer = get_exercise(name), load_answer(name, *edits, starter=starter)
    advice, cycles = "", 0
    for case in (case for case in exercise.cases(case_rng(exercise)) if case.timed):
        trial = try_case(exercise, case, answer)
        assert not trial.wrong and not trial.errors
        advice += shape_remark(exercise, case, trial.run, advise=True).partition("Try:")[2]
        cycles += trial.run.cycles
    return advice, cycles


HOIST = [
    ("    for i in", "    limit = [limits_gm.get_value(i) for i in (0, 1, 2)]\n    for i in"),
    *((f"limits_gm.get_value({i})", f"limit[{i}]") for i in range(3)),
]


NO_BARRIER = [("asc.pipe_barrier(asc.PipeID.PIPE_ALL)", "")]


NO_LOOP = [("range(0, tile, 256)", "range(1)"), (", 256)", ", tile)")]


ADAM = "tile or 4096, cores or 48, buffers or 2"


SOLVED = None


# An exercise, whether the edits are to its starter, and a chain of answers. Each comes with words
# of the advice that it gets, and the next one does as that says.
# fmt: off
CHAINS = [
    ("10.3", True, [([], "Fuse"), SOLVED]),
    ("10.3", False, [
        ([("kernel[48]", "kernel[8]"), ("_queue, 2,", "_queue, 1,")], "two buffers"),
        ([("kernel[48]", "kernel[8]")], "more cores"),
        SOLVED,
    ]),
    ("11.3", False, [([("kernel[24]", "kernel[4]")], "16 to 24 cube cores"), SOLVED]),
    ("12.3", True, [
        ([], "Remove the barrier"),
        (NO_BARRIER, "out of the loop"),
        (HOIST + NO_BARRIER, "data: use repeats in place of a loop"),
        (HOIST + NO_BARRIER + NO_LOOP, "all 8 cores"),
        (HOIST + NO_BARRIER + NO_LOOP + [("4, 1024", "8, 1024")], "larger tiles"),
        SOLVED,
    ]),
    ("12.3", True, [(HOIST, "spare buffers already"), (HOIST + NO_BARRIER, "")]),
    ("12.3", False, [([("_queue, 3,", "_queue, 2,"), ("8, 4096", "8, 8192")], "three"), SOLVED]),
    ("13.3", False, [([("STEP), 24)", "STEP), 12)")], "a group of its own"), SOLVED]),
    ("14.3", True, [([], "with flags"), SOLVED]),
    ("14.3", False, [([("(slot);", "(0);"), ("slot < 2", "slot < 1")], "its own flags"), SOLVED]),
    ("14.3", False, [([("TILE = 8192", "TILE = 4096")], "tiles of 8,192"), SOLVED]),
    ("15.3", True, [([], "larger tiles"), ([("= 512", "= 8192")], "more cores"), SOLVED]),
    ("15.3", False, [([("tile = 8192", "tile = 1024")], "larger tiles"), SOLVED]),
    ("17.3", False, [
        ([(ADAM, "1024, 8, 1")], "larger tiles"), ([(ADAM, "4096, 8, 1")], "48"), SOLVED,
    ]),
]


# fmt: on


@pytest.mark.parametrize(("name", "starter", "chain"), CHAINS, ids=[row[0] for row in CHAINS])
def test_following_a_check_s_advice_gains(name, starter, chain):
    costs = []
    for edits, words in filter(None, chain):
        advice, cycles = advice_and_cycles(name, edits, starter)
        assert words in advice and "narrower dtype" not in advice
        costs.append(cycles)
    if chain[-1] is SOLVED:
        costs.append(get_baseline(get_exercise(name)).solution_cost)
    assert all(after < 0.95 * before for before, after in pairwise(costs)), costs


def test_a_conflict_of_a_quarter_of_the_run_is_named():
    spacer = "pipe.init_buffer(spacer, 256)"
    first = "pipe.init_buffer(y_queue, 2, 4096 * 4)"
    earlier = f"pipe.init_buffer(asc.TBuf(asc.TPosition.VECCALC), 256)\n    {first}"
    answer = load_answer("05.3", (spacer, "pass"), (first, earlier))
    assert_fails("05.3", answer, "fast", "Bank conflicts")
