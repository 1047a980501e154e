"""C++ counts no scalar arithmetic. That must not let a slow design meet a budget."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked, timed_cases

from npulab import ascendc
from npulab.course.catalog import get_baseline, get_exercise
from npulab.course.testing import load_answer

SOURCE = """
#include "kernel_operator.h"
using namespace AscendC;

__global__ __aicore__ void shares(GM_ADDR xAt, GM_ADDR zAt, int size, bool byRow) {
    GlobalTensor<float> xGm, zGm;
    xGm.SetGlobalBuffer((__gm__ float*)xAt);
    zGm.SetGlobalBuffer((__gm__ float*)zAt);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> xQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    TBuf<TPosition::VECCALC> spare;
    pipe.InitBuffer(xQueue, 2, 4096 * 4);
    pipe.InitBuffer(zQueue, 2, 4096 * 4);
    pipe.InitBuffer(spare, 4096 * 4);
    auto work = spare.Get<float>();
    for (int at = GetBlockIdx() * 4096; at < size; at += GetBlockNum() * 4096) {
        auto x = xQueue.AllocTensor<float>();
        DataCopy(x, xGm[at], 4096);
        xQueue.EnQue(x);
        x = xQueue.DeQue<float>();
        auto z = zQueue.AllocTensor<float>();
        if (byRow) {
            for (int row = 0; row < 4096; row += 64) {
                ReduceSum(work, x[row], work[64], 64);
                Muls(z[row], x[row], 1.0f / work.GetValue(0), 64);
            }
        } else {
            BlockReduceSum(work, x, 64, 64, 1, 1, 8);
            BlockReduceSum(work[1024], work, 8, 64, 1, 1, 8);
            Brcb(work[2048], work[1024], 8, {1, 8});
            Div(z, x, work[2048], 64, 64, {1, 1, 0, 8, 8, 1});
        }
        zQueue.EnQue(z);
        xQueue.FreeTensor(x);
        z = zQueue.DeQue<float>();
        DataCopy(zGm[at], z, 4096);
        zQueue.FreeTensor(z);
    }
}
"""


def shares_in_cpp(by_row):
    kernel = ascendc.compile(SOURCE).shares

    def shares(x):
        z = np.empty_like(x)
        kernel[4](x, z, x.size, by_row)
        return z

    return shares


def test_many_short_rows_get_the_same_marks_in_cpp():
    assert_fails("07.3", shares_in_cpp(by_row=True), "fast", "against a budget")
    assert marked("07.3", shares_in_cpp(by_row=False)).first_missed is None


@pytest.mark.parametrize("exercise_id", ["03.3", "04.3", "07.3"])  # with much scalar work
def test_a_starter_would_miss_its_budget_with_a_free_scalar_unit(exercise_id):
    exercise = get_exercise(exercise_id)
    run = marked(exercise_id, load_answer(exercise_id, starter=True), timed_cases(exercise_id)).run
    busiest_us = max(time_us for pipe, time_us in run.pipe_time_us.items() if pipe != "S")
    budget_cycles = exercise.budget.tiers[0] * get_baseline(exercise).solution_cost
    assert busiest_us * run.device.clock_mhz > budget_cycles
