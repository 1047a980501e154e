"""The puzzles: their shape as a set, their known-wrong answers, and an answer in C++."""

import numpy as np
import pytest

import npulab
from npulab import ascendc
from npulab.course import CheckFailed, catalog
from npulab.course.testing import assert_fails, load_answer

SETS = [lesson for lesson in catalog.lessons() if lesson.endswith("p")]
LAST_WAIT = "tile, 16)\n        wait()\n        ### END"
BY_ROW = "for row in range(rows):\n        asc.muls(tile[row * 16 :], tile[row * 16 :], -1.0, 5)"

BOTH_HALVES = """    asc.sync_all()
    asc.data_copy(new_floats(pipe, 2 * share), in_gm(x), 2 * share)
"""


def test_there_are_four_sets_of_six_and_each_ends_with_two_empty_cells():
    assert len(SETS) == 4
    for puzzles in map(catalog.exercises_of, SETS):
        empty = [load_answer(each.id, starter=True) is None for each in puzzles]
        assert empty == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("puzzle", "edit", "mark", "reason"),
    [
        ("01p.1", ("z_gm, tile, 16", "z_gm, tile, 8"), "right", "result[8]"),
        ("01p.2", ("x_gm[8:]", "x_gm"), "right", "result[0]"),
        ("01p.2", ("16)\n    wait()\n    asc.adds", "16)\n    asc.adds"), "safe", "race"),
        ("01p.3", (LAST_WAIT, "tile, 16)\n        ### END"), "safe", "race"),
        ("01p.3", ("new_floats(pipe, 16)", "new_floats(pipe, n)"), "right", "capacity"),
        ("01p.4", ("x_queue.free_tensor(x_tile)", "pass"), "right", "deadlock"),
        ("01p.4", ("z_queue.enque", "wait(); z_queue.enque"), "right", "pipe_barrier"),
        ("01p.5", ("kernel[4]", "kernel[1]"), "right", "4 cores"),
        ("01p.6", ("(rows - 1 - row)", "row"), "right", "result[0, 0]"),
        ("03p.1", ("_pad(z_gm, tile, whole)", "(z_gm, tile, (n + 7) // 8 * 8)"), "safe", "With 21"),
        ("03p.2", ("is_pad=True", "is_pad=False"), "right", "result[0, 5]"),
        ("03p.3", ("src_stride=4 * 4", "src_stride=4"), "right", "result[1, 0]"),
        ("03p.4", ("asc.muls(tile, tile, -1.0, 5, rows, strides)", BY_ROW), "right", "allows 1"),
        ("03p.5", ("src1_blk_stride=2", "src1_blk_stride=1"), "right", "result[1, 0]"),
        ("03p.6", ("src1_rep_stride=0", "src1_rep_stride=2"), "right", "out-of-bounds"),
        ("07p.1", ("1, 1, 2)", "1, 1, 1)"), "right", "result[1]"),
        ("07p.2", ("block_reduce_max", "block_reduce_min"), "right", "result[0, 0]"),
        ("07p.3", ("CMPMODE.LT", "CMPMODE.GT"), "right", "result[0]"),
        ("07p.4", ("asc.mul(y, y, work, 16)", "pass"), "right", "result["),
        ("07p.5", ("src1_blk_stride=0", "src1_blk_stride=1"), "right", "out-of-bounds"),
        ("07p.6", ("asc.sync_all()", "wait()"), "right", "With 32"),
        ("07p.6", ("    asc.sync_all()\n", BOTH_HALVES), "right", "GM"),
        ("08p.1", ("init_val=True", "init_val=False"), "right", "uninitialized"),
        ("08p.2", ("if_transpose=True", ""), "right", "result[0, 0]"),
        ("08p.3", ("relu_en=True", "relu_en=False"), "right", "must be 0"),
        ("08p.4", ("c0_stride=16", "c0_stride=8"), "right", "uninitialized"),
        ("08p.5", ("q, False", "q, True"), "right", "result[0, 0]"),
        ("08p.6", ("plan(m, n, k)", "plan(m, n, k - 1)"), "right", "result["),
    ],
)
def test_a_tempting_wrong_answer_fails(puzzle, edit, mark, reason):
    assert_fails(puzzle, load_answer(puzzle, edit), mark, reason)


def test_a_broken_rule_is_no_case_for_the_debugger():
    with pytest.raises(CheckFailed, match="hint") as failed:
        npulab.check("07p.6", load_answer("07p.6", ("    asc.sync_all()\n", BOTH_HALVES)))
    assert "npulab.debug" not in str(failed.value)
    with pytest.raises(CheckFailed, match=r"npulab\.debug"):
        npulab.check("07p.6", load_answer("07p.6", ("asc.sqrt(total, total, 1)", "pass")))


def test_the_last_puzzle_takes_only_the_high_level_matmul():
    by_hand = load_answer("08p.1")
    with npulab.simulate() as run:
        by_hand(*np.ones((2, 16, 16), np.float16))
    complaints = [rule(run) for rule in catalog.get_exercise("08p.6").rules]
    assert "asks for Matmul" in "".join(filter(None, complaints))


HALVES = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void halves(__gm__ float* x, __gm__ float* z, int rows) {
    InitSocState();
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer(x), zGm.SetGlobalBuffer(z);
    LocalTensor<float> tile(TPosition::VECCALC, 0, 128);
    LocalTensor<float> sums(TPosition::VECCALC, 512, 64);
    DataCopy(tile, xGm, rows * 16);
    PipeBarrier<PIPE_ALL>();
    Add(sums, tile, tile[8], uint64_t(8), rows, {1, 1, 1, 1, 2, 2});
    PipeBarrier<PIPE_ALL>();
    DataCopy(zGm, sums, rows * 8);
}"""


def test_an_answer_in_cpp_passes_and_is_drawn(capsys):
    kernel = ascendc.compile(HALVES).halves

    def add_halves(x):
        kernel[1](x, z := np.empty((len(x), 8), np.float32), len(x))
        return z

    npulab.check("03p.5", add_halves)
    assert "<Picture: Each element's way>" in capsys.readouterr().out
