"""Lesson 11: its claims, and known-wrong answers to its exercises."""

import numpy as np
import pytest
from lessons.kit import assert_fails, marked

import npulab
from npulab import asc, views
from npulab.course.exercises.lesson_11 import cores_overlap
from npulab.course.testing import load_answer

LEFT_TO_NBVAL = ("gains =",)


def gm_bytes(run):
    return views.measure(run).gm_bytes


def loaded_bytes(run, array):
    reads = (span for record in run.launches[0].records() for span in record.reads)
    return sum(span.size_bytes for span in reads if span.space.name == array)


def test_every_version_passed_the_ledger_s_check_with_no_finding(lesson):
    assert len(lesson.runs) == 10
    assert all(run.findings == [] for run in lesson.runs.values())


def test_the_bias_on_the_cube_is_nearly_free(lesson):
    three, two = lesson.runs["three kernels"], lesson.runs["bias on the cube"]
    assert two.launches[0].cycles < 1.15 * three.launches[0].cycles
    assert three.cycles > 1.3 * two.cycles and gm_bytes(three) > 1.5 * gm_bytes(two)


def test_the_mixed_kernel_saves_no_bytes_and_about_a_quarter_of_the_time(lesson):
    two, ahead = lesson.runs["bias on the cube"], lesson.runs["mixed, ahead"]
    assert gm_bytes(ahead) >= gm_bytes(two)
    assert loaded_bytes(ahead, "room") == lesson.M * lesson.N * 4
    assert 0.2 < 1 - ahead.cycles / two.cycles < 0.3
    assert ahead.cycles < 1.15 * two.launches[0].cycles  # the epilogue is nearly hidden
    assert cores_overlap(ahead) is None and cores_overlap(two) is not None


def test_block_by_block_loses_and_loads_x_again(lesson):
    each, ahead = lesson.runs["mixed, block by block"], lesson.runs["mixed, ahead"]
    assert each.cycles > 1.05 * lesson.runs["bias on the cube"].cycles
    assert loaded_bytes(each, "x") > 4 * loaded_bytes(ahead, "x")


def test_by_hand_matches_the_library_with_one_slot_or_two(lesson):
    for name in ("by hand, 1 slot", "by hand, 2 slots"):
        assert cores_overlap(lesson.runs[name]) is None
        assert lesson.runs[name].cycles == pytest.approx(lesson.runs["mixed, ahead"].cycles, 0.06)
    one, two = lesson.runs["by hand, 1 slot"], lesson.runs["by hand, 2 slots"]
    assert one.cycles == pytest.approx(two.cycles, rel=0.02)


def test_the_second_slot_pays_with_a_short_k(lesson):
    x, w = np.zeros((128, 64), np.float16), np.zeros((64, 1024), np.float16)
    with npulab.simulate(lesson.CHIP, timing_only=True) as run:
        lesson.by_hand(1, x=x, w=w)
        lesson.by_hand(2, x=x, w=w)
    assert run.launches[0].cycles > 1.1 * run.launches[1].cycles


def test_a_flag_on_the_wrong_pipe_is_found_across_the_cores(lesson):
    with pytest.raises(npulab.KernelError, match=r"vector core 0.*ring.*cube core 0") as error:
        lesson.by_hand(2, after=asc.PipeID.PIPE_M)
    assert error.value.kind == lesson.on_m.findings[0].kind == "core-overlap"


def test_strides_save_the_copy_and_slow_the_product(lesson):
    first, strided = lesson.runs["transpose first"], lesson.runs["strided"]
    assert gm_bytes(first) - gm_bytes(strided) == 2 * lesson.tokens.nbytes
    assert first.launches[1].cycles < strided.cycles < first.cycles / 1.3


def test_the_sum_in_l0c_saves_two_thirds_of_the_bytes_and_keeps_fp32(lesson):
    apart, fused = lesson.runs["sum afterwards"], lesson.runs["sum in L0C"]
    assert gm_bytes(fused) == pytest.approx(gm_bytes(apart) / 3, rel=0.06)
    assert apart.cycles > 1.3 * fused.cycles
    error = np.abs(lesson.summed(True) - lesson.exact_total).max()
    assert lesson.fp16_error > 100 * error / np.abs(lesson.exact_total).max()


def test_the_gain_fades_as_k_grows(shown):
    gains = shown("K = 256: #; K = 512: #; K = 2,048: #")
    assert gains == sorted(gains, reverse=True)
    assert 1 < gains[-1] < 1.1 < gains[0]


def test_the_cpp_kernel_gives_the_same_bytes(lesson):
    assert lesson.from_cpp.tobytes() == lesson.by_hand(2, x=lesson.x[:128]).tobytes()
    assert lesson.cpp_run.findings == []


FREE_AFTER_READING = "AREA))\n        asc.cross_core_set_flag(FREE, 2, Pipe.PIPE_MTE2)"


@pytest.mark.parametrize(
    ("edit", "mark", "reason"),
    [
        (("for _ in range(SLOTS)", "for _ in range(0)"), "right", "waits for ever"),
        (("for _ in range(SLOTS)", "for _ in range(SLOTS + 1)"), "right", "core-overlap"),
        ((FREE_AFTER_READING, FREE_AFTER_READING.replace("MTE2", "MTE3")), "safe", "ring"),
    ],
)
def test_wrong_flags_in_the_prologue(edit, mark, reason):
    assert_fails("11.1", load_answer("11.1", edit), mark, reason)


def test_freeing_a_slot_after_the_store_is_safe_too():
    answer = load_answer("11.1", ("PIPE_MTE2", "PIPE_FIX"))
    assert marked("11.1", answer).first_missed is None


def test_one_flag_id_or_two_are_too_few():
    assert_fails("11.2", load_answer("11.2", starter=True), "safe", "19 experts: race")
    two = assert_fails("11.2", load_answer("11.2", ("// 15", "% 2")), "safe", "64 experts: race")
    assert "16th time" in str(two)


def test_a_separate_transpose_misses_the_budget():
    assert_fails("11.3", load_answer("11.3", starter=True), "fast", "against a budget")


def test_the_store_needs_its_pitch():
    answer = load_answer("11.3", ("t.k_b, heads * SIDE", "t.k_b, SIDE"))
    assert_fails("11.3", answer, "right", "3 heads")


def test_a_flag_for_every_four_experts_forgets_the_last_few():
    answer = load_answer(
        "11.2",
        ("asc.cross_core_set_flag(i // 15,", "if i % 4 == 3: asc.cross_core_set_flag(i // 15,"),
        (
            "asc.cross_core_wait_flag(j // 15,",
            "if j % 4 == 0: asc.cross_core_wait_flag((j + 3) // 15,",
        ),
    )
    assert_fails("11.2", answer, "right", "1 expert")


def test_a_core_for_each_head_runs_out_of_cores():
    jobs = "heads * t.m // SIDE, asc.get_block_num()"
    answer = load_answer("11.3", (jobs, "(24 if heads > 24 else heads) * t.m // SIDE, 24"))
    assert_fails("11.3", answer, "right", "29 heads")
