"""Lesson 09.2: each gain with its cause in the trace, and known-wrong answers."""

import numpy as np
import pytest
from lessons.kit import assert_fails

import npulab
from npulab.course import rules
from npulab.course.testing import load_answer
from npulab.views import matrices, measure, roofline

LEFT_TO_NBVAL = ("roofline.plot(",)


def overlap(run, first, second, share):
    """Whether two pipes work at once for that share of the less busy one's time."""
    return rules.overlaps(first, second, share)(run) is None


def loads(run, name):
    spans = (span for record in run.launches[-1].records() for span in record.reads)
    return [span for span in spans if span.space.name == name]


def loaded_bytes(run, name):
    return sum(span.size_bytes for span in loads(run, name))


def test_the_values_are_right_in_nd_and_in_nz(lesson):
    np.testing.assert_array_equal(lesson.c, lesson.exact)
    np.testing.assert_array_equal(lesson.c_nz, lesson.exact[:32])
    assert not lesson.checked.findings


def test_the_cpp_kernel_gives_the_python_kernels_bytes_in_copies_as_large(lesson):
    assert lesson.from_cpp.tobytes() == lesson.c.tobytes()
    assert not lesson.cpp_run.findings
    assert len(loads(lesson.cpp_run, "a")) == len(loads(lesson.checked, "a"))


@pytest.mark.parametrize("kernel", ["buffered_kernel", "matmul_kernel", "keep_a_kernel"])
def test_each_kernel_is_right_and_clean_with_every_buffer_doubled(lesson, kernel):
    more = {"buffered_kernel": (), "matmul_kernel": (4, lesson.swizzled), "keep_a_kernel": (4,)}
    c = np.zeros_like(lesson.a)
    t = lesson.Tiling(m=512, n=512, k=512, base_n=128, l0c_buffers=2, **lesson.DOUBLED)
    assert not getattr(lesson, kernel)[2](lesson.a, lesson.b, c, t, *more[kernel]).findings
    np.testing.assert_array_equal(c, lesson.exact)


def test_a_second_buffer_in_l1_lets_loads_overlap_splits(lesson):
    one, two = lesson.ladder["one buffer each"], lesson.ladder["two in L1 only"]
    assert measure(one).ratio("M") < 0.5
    assert 3.6 < one.time_us / lesson.peak_us < 4.5
    assert 1.35 < one.time_us / two.time_us < 1.45
    assert not overlap(one, "MTE2", "MTE1", 0.05)
    assert overlap(two, "MTE2", "MTE1", 0.6)


def test_a_second_buffer_in_l0_lets_splits_overlap_the_cube_but_only_after_l1(lesson):
    plain, l0_only, one, two, _ = lesson.ladder.values()
    assert l0_only.time_us == pytest.approx(plain.time_us, rel=0.01)
    assert one.time_us > 1.05 * two.time_us
    assert not overlap(one, "MTE1", "M", 0.02)
    assert overlap(two, "MTE1", "M", 0.2)


def test_larger_transfers_bring_the_same_bytes_in_fewer_and_longer_rows(lesson):
    small, large = lesson.ladder["two in both"], lesson.ladder["step 4"]
    assert measure(small).ratio("MTE2") > 0.9
    assert small.time_us > 1.2 * large.time_us
    assert 1.8 < lesson.ladder["one buffer each"].time_us / large.time_us < 2.3
    assert len(loads(small, "a")) == 4 * len(loads(large, "a"))
    assert [loads(run, "a")[0].burst_bytes for run in (small, large)] == [128, 512]
    mnk = np.prod(lesson.SHAPE)
    assert {measure(run).gm_read_bytes for run in (small, large)} == {
        2 * mnk // 128 + 2 * mnk // 256
    }


def test_step_8_with_two_buffers_overfills_l1(lesson):
    with pytest.raises(npulab.KernelError, match="L1"):
        lesson.try_knobs(l1_buffers=2, step=8)


def test_an_early_copy_out_overlaps_the_cube(lesson):
    whole, half, early = lesson.stores.values()
    assert early.time_us < 0.97 * whole.time_us < 0.97 * half.time_us
    assert not any(overlap(run, "M", "FIX", 0.02) for run in (whole, half))
    assert overlap(early, "M", "FIX", 0.2)


def test_a_kept_operand_is_loaded_once(lesson):
    m, _, k = lesson.TALL
    assert [loaded_bytes(run, "a") for run in (lesson.kept, lesson.reloaded)] == [
        2 * m * k,
        12 * m * k,
    ]
    assert measure(lesson.kept).gm_read_bytes < measure(lesson.reloaded).gm_read_bytes / 2
    assert 0.75 < lesson.kept.time_us / lesson.reloaded.time_us < 0.96


def test_the_swizzle_s_formulas_undo_its_three_loops(lesson):
    with npulab.simulate(timing_only=True) as run:
        a, b, c = (np.zeros(size, np.float16) for size in ((128, 64), (64, 96), (128, 96)))
        t = lesson.Tiling(m=128, n=96, k=64, base_m=16, base_n=16)
        lesson.matmul_kernel[1](a, b, c, t, 1, lesson.swizzled)
    blocks = matrices.blocks_of(run, c.shape)
    assert [lesson.numbers[each.row // 16, each.column // 16] for each in blocks] == [*range(48)]
    assert lesson.numbers[6, 1] == 30


def test_the_swizzle_turns_the_same_loads_into_hits(lesson):
    rows, bands = measure(lesson.in_rows), measure(lesson.in_bands)
    assert rows.time_us > 1.4 * bands.time_us
    assert rows.gm_read_bytes == bands.gm_read_bytes
    assert bands.l2_hit_rate > 2 * rows.l2_hit_rate
    assert bands.hbm_bytes < rows.hbm_bytes / 2
    device = lesson.in_rows.device
    assert device.hbm_bytes_per_cycle < device.l2_bytes_per_cycle / 3


def test_the_swizzle_saves_no_traffic_when_everything_fits_l2(lesson):
    m, n, k = lesson.SHAPE
    assert {measure(run).hbm_bytes for run in lesson.roomy.values()} == {2 * k * (m + n)}


def test_weights_in_nz_come_in_long_bursts(lesson):
    nd, nz = measure(lesson.nd), measure(lesson.nz)
    assert nd.time_us > 1.2 * nz.time_us
    assert (nd.hbm_bytes, nd.l2_hit_rate > nz.l2_hit_rate) == (nz.hbm_bytes, True)
    assert [loads(run, "b")[0].burst_bytes for run in (lesson.nd, lesson.nz)] == [256, 8192]


def test_prefetch_moves_the_wait_for_hbm_into_the_operator_before(lesson):
    cold, warm = ([measure(each) for each in run.launches] for run in (lesson.cold, lesson.warm))
    assert warm[0].time_us < 1.05 * cold[0].time_us
    assert cold[1].time_us > 1.4 * warm[1].time_us
    assert (warm[1].l2_hit_rate, warm[1].hbm_bytes) == (1, 0)
    assert measure(lesson.warm).hbm_bytes == measure(lesson.cold).hbm_bytes


def test_prefetch_gains_nothing_without_room(lesson):
    cold, warm = lesson.cramped
    assert warm.time_us > 0.98 * cold.time_us


def test_the_tuned_kernel_keeps_the_cube_three_quarters_busy(lesson, shown):
    assert shown("The cube is busy for #%")[0] > 75
    # The stricter figure counts the launch, and no cycle of the cube's start-up.
    tflops = 2 * 3072**3 / lesson.square.time_us / 1e6
    assert 0.75 < tflops / roofline.peak_tflops(npulab.Device()) < 1


def test_loading_the_weights_for_each_block_moves_too_much():
    again = (
        "        b1.free_tensor(weights)\n"
        "        weights = b1.alloc_tensor(b.dtype)\n"
        "        to_l1(weights, b, k, n, n)\n"
        "        b1.enque(weights)\n"
        "        weights = b1.deque(b.dtype)\n"
    )
    line = "        total = co1.alloc_tensor"
    assert_fails("09_2.1", load_answer("09_2.1", (line, again + line)), "right", "to and from GM")


def test_not_every_core_has_a_block_of_a_short_a():
    answer = load_answer("09_2.1", ("ROWS, m, asc", "ROWS, m if m > 256 else 256, asc"))
    assert_fails("09_2.1", answer, "safe", "M = 64")


def test_full_bands_run_off_the_bottom():
    assert_fails("09_2.2", load_answer("09_2.2", starter=True), "right", "at (5, 0)")


def test_the_last_band_counts_from_its_own_start():
    answer = load_answer("09_2.2", ("inside % height", "block % height"))
    assert_fails("09_2.2", answer, "right", "bands of 3")


def test_the_lessons_step_does_not_fit_the_small_chip():
    assert_fails("09_2.3", load_answer("09_2.3", ('"step": 2', '"step": 4')), "right", "L1")


def test_buffers_without_bands_are_too_slow():
    answer = load_answer("09_2.3", ('"band": 4', '"band": 1'))
    assert_fails("09_2.3", answer, "fast", "against a budget")
