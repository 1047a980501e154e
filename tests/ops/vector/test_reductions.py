"""Reductions, with sums in their documented order."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.kit import (
    ROUND,
    both,
    f16,
    f32,
    floats,
    full,
    in_ub,
    kinds,
    load,
    same_bits,
    seeded,
    store,
    ub,
)

import npulab
from npulab import asc


def tree(values):
    values = list(values)
    while len(values) > 1:
        values = [sum(values[n + 1 : n + 2], values[n]) for n in range(0, len(values), 2)]
    return values[0]


def noisy(dtype):
    return (np.random.default_rng(2).standard_normal(8192) * 30).astype(dtype)


float_types = st.sampled_from(["float16", "float32"])


COMBINE = {"sum": tree, "max": max, "min": min}


@seeded(40)
@given(float_types, st.integers(1, 1500))
def test_a_counted_sum_adds_its_repeats_in_sequence(dtype, count):
    image = noisy(dtype)
    result, _ = in_ub(image, lambda t: asc.reduce_sum(t[1:], t[4096:], t[1024:], count))
    values, width = image[4096:][:count], 256 // image.itemsize
    parts = [tree(values[n : n + width]) for n in range(0, count, width)]
    image[1] = sum(parts[1:], parts[0])
    assert same_bits(result, image)


@seeded(120)
@given(float_types, st.sampled_from(list(COMBINE)), st.data())
def test_masked_reductions_are_trees_of_adjacent_pairs(dtype, kind, data):
    image = noisy(dtype)
    per_block, combine = 32 // image.itemsize, COMBINE[kind]
    form = data.draw(st.sampled_from(["block", "whole", "full"]))
    mask, repeats = data.draw(st.integers(1, 8 * per_block)), data.draw(st.integers(1, 7))
    block = 1 if form == "full" else data.draw(st.integers(0, 3))
    step, spread = data.draw(st.integers(0, 12)), data.draw(st.integers(1, 3))

    def body(t):
        src = t[4096:]
        if form == "block":
            getattr(asc, f"block_reduce_{kind}")(t, src, repeats, mask, spread, block, step)
        elif form == "whole":
            getattr(asc, f"whole_reduce_{kind}")(t, src, mask, repeats, spread, block, step)
        else:
            scratch = ub(t.dtype, 65536)
            getattr(asc, f"reduce_{kind}")(t, src, scratch, mask, repeats, step)

    result, _ = in_ub(image, body)
    rows = [
        [
            image[4096 + (r * step + n // per_block * block) * per_block + n % per_block]
            for n in range(mask)
        ]
        for r in range(repeats)
    ]
    for r, row in enumerate(rows):
        if form == "block":
            for n in range(0, mask, per_block):
                image[r * spread * 8 + n // per_block] = combine(row[n : n + per_block])
        elif form == "whole" and kind == "sum":
            image[r * spread] = tree(row)
        elif form == "whole":
            image[2 * r * spread] = combine(row)
            image.view(f"u{image.itemsize}")[2 * r * spread + 1] = row.index(combine(row))
    if form == "full":
        image[0] = combine([combine(row) for row in rows])
    assert same_bits(result, image)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_first_index_wins_a_tie_and_survives_flushing(dtype):
    image = np.zeros(1024, dtype)
    image[[300, 700]] = 5

    def body(t):
        asc.reduce_max(t, t[32:], ub(t.dtype, 65536), 900, cal_index=True)

    result, _ = in_ub(image, body, **device(flush_to_zero=True))
    assert (result[0], result.view(f"u{image.itemsize}")[1]) == (5, 268)


def device(**modes):
    return {"device": replace(npulab.Device(), **modes)}


def test_a_saturated_half_sum_clamps_at_each_node():
    image = np.array([60000, 60000, -30000, 100] + [0] * 28, np.float16)

    def body(t):
        asc.block_reduce_sum(t[16:], t, 1, 16, 1, 1, 8)

    total = float(in_ub(image, body, **device(saturate=True))[0][16])
    assert abs(total - (65504 - 29900)) <= 32  # one step of float16 at this size
    result, run = in_ub(image, body)
    assert (result[16], kinds(run)) == (np.inf, {"overflow"})


def test_a_full_reduction_takes_over_255_repeats():
    result, _ = in_ub(full(16384, 1), lambda t: asc.reduce_sum(t, t, ub(f32, 65536), 64, 256, 8))
    assert result[0] == 16384


def test_a_repeat_stride_cut_by_division_rereads_rows():
    def kernel(x, z, mended):
        result, stride = ub(f32, 1024, 8), 96 // 8 if mended else 96 // 64 * 8
        only_value = asc.ReduceOrder.ORDER_ONLY_VALUE
        asc.whole_reduce_max(result, load(x, 192), 64, 2, 1, 1, stride, only_value)
        store(z, result, 2)

    bad, run, good = both(kernel, floats(9, 1).repeat(96), full(2, 0))
    assert (bad, good, kinds(run)) == ([9, 9], [9, 1], set())


def test_strides_count_blocks_and_not_elements():
    def kernel(x, z, mended):
        rows, sums = load(x, 2048), ub(f16, 8192, 128)
        if mended:
            asc.duplicate(sums, 0, 128)
            asc.add(sums, rows, sums, 128, 16, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0))
        else:
            asc.whole_reduce_sum(sums, rows, 16, 128, 1, 1, 1)
        store(z, sums, 128)

    x = np.tile(np.arange(128, dtype=np.float16), 16)
    bad, run, good = both(kernel, x, full(128, 0, np.float16))
    assert (bad[:2], good, kinds(run)) == ([120, 376], [*range(0, 2048, 16)], set())


def test_a_sum_in_half_loses_small_terms():
    def kernel(x, mended):
        row, wide, scratch = load(x, 64), ub(f32, 256, 64), ub(f32, 512, 8)
        if mended:
            asc.cast(wide, row, ROUND.CAST_NONE, 64)
            asc.reduce_sum(wide, wide, scratch, 64)
            asc.cast(row, wide, ROUND.CAST_RINT, 1)
        else:
            asc.reduce_sum(row, row, scratch.reinterpret_cast(f16), 64)
        store(x, row, 1)

    bad, run, good = both(kernel, floats(2048, 1, -2048, *[0] * 61, dtype=np.float16))
    assert (bad[0], good[0], kinds(run)) == (0, 1, set())


@pytest.mark.parametrize(("name", "width"), [("pair_reduce_sum", 2), ("block_reduce_sum", 8)])
def test_a_sum_of_negative_zeros_is_negative_zero(name, width):
    def body(tile):
        getattr(asc, name)(tile[64:], tile, 1, 64, 1, 1, 8)

    result, _ = in_ub(np.float32([-0.0] * 64 + [1] * 64), body)
    assert same_bits(result[64:], np.float32([-0.0] * (64 // width) + [1] * (64 - 64 // width)))
