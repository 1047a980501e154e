"""The project: every variant can be solved, no variant solves another, and each stage has teeth."""

import json
from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest

from npulab import ascendc
from npulab.course import evaluate, get_exercise
from npulab.course.exercises import variants
from npulab.course.exercises.lesson_18 import COSTS
from npulab.course.exercises.variants import CHIPS, DTYPES, FUNCTIONS, JOINS, Variant, variant_of
from npulab.course.testing import assert_fails, load_answer
from scripts import project

# Every function in every dtype. The joins, the chips and the extreme constants take turns.
CONSTANTS = [(2.5, 2), (-2.5, -2), (0.5, -0.125), (-0.5, 2), (1.125, -2)]
VARIANTS = [
    Variant("a student", function, join, dtype, chip, *constants)
    for (function, dtype), join, chip, constants in zip(
        product(FUNCTIONS, DTYPES), cycle(JOINS), cycle([*CHIPS, CHIPS[0]]), cycle(CONSTANTS)
    )
]


@pytest.fixture
def claim(monkeypatch):
    return lambda variant: monkeypatch.setattr(variants, "_claimed", [variant])


@pytest.mark.parametrize("variant", VARIANTS, ids=lambda each: f"{each.function}, {each.dtype}")
def test_each_variant_can_be_solved_within_its_tiers_on_every_chip(variant, claim):
    stored = json.loads(COSTS.read_bytes())[variant.function][variant.dtype]
    assert project.cycles(variant) == stored, "run: python -m scripts.project"
    answer = project.solution(variant)
    claim(variant)
    for stage in map(get_exercise, ("18.1", "18.2", "18.3", "18.4")):
        result = evaluate(stage, answer)
        assert result.earned == stage.marks, str(result)
    assert result.cost == stored[variant.chip]


def test_a_classmates_answer_fails(claim):
    own = variant_of("20270001")
    answer = project.solution(own)
    nearest = [replace(own, shift=own.shift + 1 / 8), replace(own, scale=own.scale + 1 / 8)]
    for other in [*nearest, *(variant_of(f"2027000{n}") for n in range(2, 8))]:
        claim(other)
        assert evaluate(get_exercise("18.1"), answer).earned == ()


def test_an_id_picks_the_same_variant_for_good_however_it_is_typed():
    wanted = Variant("20270001", "log cosh", "mul", "bfloat16", "910B1", 2.375, -1.25)
    full_width = "".join(chr(0xFF10 + int(digit)) for digit in "20270001")
    assert set(map(variant_of, ["20270001", 20270001, " 2027 0001\n", full_width])) == {wanted}
    assert variant_of("AB12") == variant_of("ab12")


@pytest.mark.parametrize("student_id", ["", " ", "9" * 65, None, 2.5, True])
def test_what_is_no_id_is_refused(student_id):
    with pytest.raises((TypeError, ValueError), match="a student id"):
        variant_of(student_id)


BARRIER = "asc.pipe_barrier(asc.PipeID.PIPE_ALL)\n        z_queue.enque"
TWICE = "my_kernel[8](x, y, z, x.size)"


@pytest.mark.parametrize(
    ("stage", "edit", "mark", "reason"),
    [
        ("18.1", ("first + share, n)", "first + share, n // 16 * 16)"), "right", "With 1 values"),
        ("18.1", ("my_kernel[8]", "my_kernel[16]"), "right", "allows 8"),
        ("18.2", ("asc.mins(t, t, 80.0, n)", ""), "safe", "overflow"),
        ("18.3", ("z_queue.enque", BARRIER), "right", "side by side"),
        ("18.4", (TWICE, f"{TWICE}, {TWICE}"), "right", "2 launches"),
        ("18.4", ("TILE = 4096", "TILE = 512"), "fast", "larger tiles"),
        ("18.4", ("my_kernel[8]", "my_kernel[4]"), "fast", "budget"),
    ],
)
def test_each_stage_catches_its_own_fault(stage, edit, mark, reason):
    assert_fails(stage, load_answer(stage, edit), mark, reason)


IN_CPP = """#include "kernel_operator.h"
using namespace AscendC;
__global__ __vector__ void own(__gm__ float* x, __gm__ float* y, __gm__ float* z, int n) {
    constexpr int TILE = 4096;
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer(x), yGm.SetGlobalBuffer(y), zGm.SetGlobalBuffer(z);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> in;
    TQue<TPosition::VECOUT, 1> out;
    pipe.InitBuffer(in, 2, 2 * TILE * 4), pipe.InitBuffer(out, 2, TILE * 4);
    for (int at = GetBlockIdx() * TILE; at < n; at += GetBlockNum() * TILE) {
        int count = n - at < TILE ? n - at : TILE;
        DataCopyExtParams bursts{1, uint32_t(count * 4), 0, 0, 0};
        LocalTensor<float> u = in.AllocTensor<float>();
        DataCopyPad(u, xGm[at], bursts, {}), DataCopyPad(u[TILE], yGm[at], bursts, {});
        in.EnQue(u), u = in.DeQue<float>();
        LocalTensor<float> t = out.AllocTensor<float>();
        Muls(u, u, 1.5f, count), Adds(u, u, 0.25f, count);
        Muls(t, u, -1.0f, count), Mins(t, t, 80.0f, count), Exp(t, t, count);
        Adds(t, t, 1.0f, count), Div(t, u, t, count), Mul(t, t, u[TILE], count);
        out.EnQue(t), in.FreeTensor(u), t = out.DeQue<float>();
        DataCopyPad(zGm[at], t, bursts), out.FreeTensor(t);
    }
}"""


def test_an_answer_in_cpp_meets_the_budget(claim):
    kernel = ascendc.compile(IN_CPP).own

    def answer(x, y):
        kernel[8](x, y, z := np.empty_like(x), x.size)
        return z

    claim(Variant("a student", "swish", dtype="float32", chip="910B4"))
    assert evaluate(get_exercise("18.4"), answer).passed
