"""Lesson 16: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails

from npulab import asc, views
from npulab.course.testing import load_answer


def test_each_operator_agrees_with_float64_and_is_clean(lesson):
    x, gamma, normed, angles, turned = (
        getattr(lesson, name).astype(np.float64)
        for name in ("x", "gamma", "normed", "angles", "turned")
    )
    (a, b), (cos, sin) = np.split(normed, 2, 1), np.split(angles, 2, 1)
    norm = x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * gamma
    hidden = turned * normed / (1 + np.exp(-normed))
    for got, wanted in [
        (normed, norm),
        (lesson.from_library, norm),
        (turned, np.hstack([a * cos - b * sin, b * cos + a * sin])),
        (lesson.hidden, hidden),
    ]:
        np.testing.assert_allclose(got.astype(np.float64), wanted, rtol=2**-8, atol=1e-6)
    assert np.abs(lesson.small - hidden / lesson.scales[:, None]).max() < 0.54
    assert lesson.from_cpp.tobytes() == lesson.hidden.tobytes()
    assert not any(run.findings for run in [*lesson.runs.values(), lesson.library, lesson.fused])


def test_a_row_of_zeros_is_quantised_to_zeros(lesson):
    zeros, small = np.zeros_like(lesson.x), np.ones_like(lesson.small)
    scales = np.zeros_like(lesson.scales)
    assert not lesson.activate[lesson.CORES](zeros, zeros, small, scales, False).findings
    assert not small.any() and np.isfinite(scales).all()


def test_fusing_saves_four_ninths_of_the_bytes_and_less_of_the_time(lesson):
    apart, fused = (views.measure(run).gm_bytes for run in (lesson.apart, lesson.fused))
    assert (apart // lesson.x.size, fused // lesson.x.size) == (9, 5)
    assert 5 / 9 < lesson.fused.cycles / lesson.apart.cycles < 0.9


def test_the_high_level_rms_norm_is_the_faster(lesson):
    assert lesson.library.cycles < lesson.runs["RMSNorm"].cycles


def test_no_operator_is_memory_bound(lesson):
    busiest = [max(run.pipe_time_us, key=run.pipe_time_us.get) for run in lesson.runs.values()]
    assert busiest == ["S", "V", "V", "V", "V"]


def test_an_empty_kernel_takes_two_fifths_of_each_time_and_most_of_what_fusing_saves(lesson):
    @asc.jit
    def empty():
        asc.TPipe()

    cycles = empty[lesson.CORES]().cycles
    assert cycles > 0.4 * max(run.cycles for run in lesson.runs.values())
    assert cycles > (lesson.apart.cycles - lesson.fused.cycles) / 2


def test_both_ways_find_the_best_and_sorting_wins_for_many(lesson):
    for sorts in (False, True):
        best = np.zeros(5, np.int32)
        lesson.top_k[1](lesson.scores, best, 5, sorts)
        assert best.tolist() == np.argsort(-lesson.scores)[:5].tolist()
    few, many = (list(lesson.top_runs(k).values()) for k in (1, 64))
    assert few[0].cycles < few[1].cycles and many[1].cycles < many[0].cycles


@pytest.mark.parametrize(
    ("exercise", "edit", "words"),
    [
        ("16.1", ("^ 1) * 4", "^ 2) * 4"), "result["),
        ("16.2", ("asc.abs(other", "asc.relu(other"), "from -9 to 4"),
        (
            "16.2",
            ("halves, asc.RoundMode.CAST_RINT", "halves, asc.RoundMode.CAST_TRUNC"),
            "nearest",
        ),
        ("16.3", ("asc.adds(total, total, 1e-6, 1)", ""), "99 tokens"),
        ("16.3", ("in_gm(x + in_gm(ids).get_value(row) *", "in_gm(x + row *"), "result["),
    ],
)
def test_a_wrong_answer_fails_for_its_reason(exercise, edit, words):
    assert_fails(exercise, load_answer(exercise, edit), "right", words)


def test_two_kernels_move_too_many_bytes():
    assert_fails("16.3", load_answer("16.3", starter=True), "fast", "against a budget")


@pytest.mark.parametrize(
    "table",
    [
        "np.full(x.shape, 1.0, np.float32)",
        "np.tri(WIDTH, dtype=np.float32)",
        "np.linspace(0, 1, 40, dtype=np.float32)",
    ],
)
def test_a_table_is_not_taken_for_values_that_the_host_worked_out(table):
    answer = load_answer(
        "16.1",
        ("^ 1) * 4", "^ 2) * 4"),
        ("rows: int\n", "rows: int, table: Address\n"),
        ("x.shape[0])", f"x.shape[0], {table})"),
    )
    assert "Host code" not in str(assert_fails("16.1", answer, "right", "result["))
