"""The mask register and its two modes."""

import numpy as np
import pytest
from ops.kit import ROUND, both, f32, full, i32, in_ub, kinds, load, says, store

import npulab
from npulab import asc


@pytest.mark.parametrize("times", [1, 2])  # the second takes the remembered way
def test_a_count_resets_the_mask(times):
    def body(t):
        for _ in range(times):
            asc.set_mask_count()
            asc.set_vector_mask(8)
            asc.adds(t, t, 0, 64)
        asc.adds(t, t, 1, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)

    result, run = in_ub(full(128, 0), body)
    assert (result.sum(), run.findings) == (64, [])


@pytest.mark.parametrize("resets", [False, True])
def test_a_count_obeys_an_outer_mask_which_has_to_be_reset(resets):
    def body(t):
        asc.set_mask_count()
        asc.set_vector_mask(100)
        asc.adds(t, t, 1, 1, is_set_mask=False)
        asc.set_mask_norm()
        if resets:
            asc.reset_mask()

    result, run = in_ub(full(128, 0), body)
    assert (result.sum(), kinds(run)) == (100, set() if resets else {"leftover-state"})


def test_a_mask_left_in_counter_mode_is_explained():
    def kernel(x, z, mended):
        indices, result = load(x, 64), load(z, 72, 512)
        asc.set_mask_count()
        asc.set_vector_mask(8, i32, asc.MaskMode.COUNTER)
        asc.duplicate(indices, 3, 0, 1, 1, 8, False)
        if mended:
            asc.set_mask_norm()
        asc.set_vector_mask(-1, -1, f32, asc.MaskMode.NORMAL)
        asc.cast(result, indices, ROUND.CAST_RINT, 0, 1, asc.UnaryRepeatParams(), False)
        store(z, result, 72)

    _, run, good = both(kernel, full(64, 1, np.int32), full(72, 0))
    assert says(run, "out-of-bounds", "counter mode", "set_mask_norm")
    assert good == [3] * 8 + [1] * 56 + [0] * 8


ALL_ONES = 2**64 - 1


def test_a_mask_of_all_ones_suits_a_32_bit_type_but_no_other_high_word_does():
    def adds(mask):
        def body(tile):
            asc.adds(tile, tile, 1, mask, 1, asc.UnaryRepeatParams())

        return in_ub(np.zeros(128, np.float32), body)

    result, run = adds([ALL_ONES, ALL_ONES])
    assert result.tolist() == [1] * 64 + [0] * 64 and not run.findings
    with pytest.raises(npulab.KernelError, match="high word must be 0"):
        adds([0, ALL_ONES])


def test_a_mask_set_by_hand_holds_in_both_modes():
    def body(t):
        asc.set_vector_mask(0, 0b101, f32, asc.MaskMode.NORMAL)
        asc.adds(t, t, 1, 0, 2, asc.UnaryRepeatParams(), False)
        asc.set_mask_count()
        asc.set_vector_mask(length=70, dtype=f32, mode=asc.MaskMode.COUNTER)
        asc.adds(t, t, 10, 0, 1, asc.UnaryRepeatParams(), is_set_mask=False)
        asc.set_mask_norm()
        asc.reset_mask()
        asc.adds(t, t, 100, 0, 1, asc.UnaryRepeatParams(), False)

    result, run = in_ub(np.zeros(128, np.float32), body)
    assert result.tolist() == [
        (n % 64 in (0, 2)) + 10 * (n < 70) + 100 * (n < 64) for n in range(128)
    ]
    assert not run.findings


def test_a_repeat_count_above_255_wraps():
    def kernel(z, mended):
        tile = load(z, 19200)
        for start, repeats in [(0, 255), (255 * 64, 45)] if mended else [(0, 300)]:
            asc.duplicate(tile[start:], 0, 64, repeats, 1, 8)
        store(z, tile, 19200)

    bad, run, good = both(kernel, full(19200, 1))
    assert says(run, "parameter", "300", "255", "44")
    assert (bad.count(0), good.count(0)) == (2816, 19200)
