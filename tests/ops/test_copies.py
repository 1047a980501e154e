"""Copies, against a reference that goes one byte or one element at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ops.kit import (
    E,
    both,
    drain,
    f16,
    f32,
    full,
    gm,
    in_ub,
    kinds,
    launch,
    load,
    order,
    same_bits,
    says,
    seeded,
    store,
    ub,
)

from npulab import asc

SIZE = 2048


dtypes = st.sampled_from(["int8", "float16", "int32"])


small = st.integers(0, 4)


def copy_between(dtype, body):
    """Call `body(local, outside)`. Give UB and GM before, and then after."""
    rng = np.random.default_rng(0)
    before = [rng.integers(1, 100, SIZE).astype(dtype) for _ in range(2)]
    after = [each.copy() for each in before]

    def kernel(inner, outer):
        local = load(inner, SIZE)
        body(local, gm(outer))
        store(inner, local, SIZE)

    assert not launch(kernel, *after).findings
    return before, after


@seeded(120)
@given(dtypes, st.sampled_from(["in", "out", "within"]), small, small, small, small, small)
def test_bursts_and_gaps_count_blocks(dtype, way, bursts, length, src_gap, dst_gap, offset):
    block = 32 // np.dtype(dtype).itemsize
    ends = {"in": ((0, block), (1, offset)), "out": ((1, offset), (0, block))}
    (dst, dst_at), (src, src_at) = ends.get(way, ((0, 0), (0, SIZE // 2)))

    def body(*tensors):
        params = asc.DataCopyParams(bursts, length, src_gap, dst_gap)
        asc.data_copy(tensors[dst][dst_at:], tensors[src][src_at:], params)

    expected, found = copy_between(dtype, body)
    for burst in range(bursts):
        for n in range(length * block):
            value = expected[src][src_at + burst * (length + src_gap) * block + n]
            expected[dst][dst_at + burst * (length + dst_gap) * block + n] = value
    assert all(map(same_bits, found, expected))


@seeded(150)
@given(dtypes, small, st.integers(1, 40), small, small, small, small, small, st.booleans())
def test_a_padded_load_fills_whole_blocks(
    dtype, bursts, count, gm_gap, ub_gap, left, right, offset, is_pad
):
    size = np.dtype(dtype).itemsize

    def body(local, outside):
        asc.set_pad_value(-2)
        params = asc.DataCopyExtParams(bursts, count * size, gm_gap * size, ub_gap)
        padding = asc.DataCopyPadExtParams(local.dtype, is_pad, left, right, -1)
        asc.data_copy_pad(local, outside[offset:], params, padding)

    (local, outside), found = copy_between(dtype, body)
    at = 0
    for burst in range(bursts):
        row = list(outside[offset + burst * (count + gm_gap) :][:count])
        filler = (-1 if is_pad else -2) if left or right else row[0]
        row = [filler] * left + row + [filler] * right
        while len(row) * size % 32:
            row.append(filler)
        local[at : at + len(row)] = row
        at += len(row) + ub_gap * 32 // size
    assert all(map(same_bits, found, (local, outside)))


@seeded(80)
@given(dtypes, small, st.integers(0, 40), small, small, small)
def test_a_padded_store_writes_exactly_its_bytes(dtype, bursts, count, gm_gap, ub_gap, offset):
    size = np.dtype(dtype).itemsize

    def body(local, outside):
        params = asc.DataCopyExtParams(bursts, count * size, ub_gap, gm_gap * size)
        asc.data_copy_pad(outside[offset:], local, params)

    (local, outside), found = copy_between(dtype, body)
    pitch = (-(-count * size // 32) + ub_gap) * 32 // size
    for burst in range(bursts):
        for n in range(count):
            outside[offset + burst * (count + gm_gap) + n] = local[burst * pitch + n]
    assert all(map(same_bits, found, (local, outside)))


def test_pads_without_a_value_count_as_never_written():
    def kernel(x, z, count):
        local = load(x, 8)
        padding = asc.DataCopyPadExtParams(f32, False, 0, 3)
        asc.data_copy_pad(local, gm(x), asc.DataCopyExtParams(1, 20), padding)
        drain()
        store(z, local, count)

    x, z = np.ones(8, np.float32), np.zeros(8, np.float32)
    assert kinds(launch(kernel, x, z, 5, strict=False)) == set()
    assert kinds(launch(kernel, x, z, 6, strict=False)) == {"uninitialized"}


def test_an_unaligned_count_rounds_down_when_not_strict():
    image = np.arange(64, dtype=np.float32)
    result, run = in_ub(image, lambda t: asc.data_copy(t, t[32:], 13), strict=False)
    assert result.tolist() == [*range(32, 40), *range(8, 64)]
    assert kinds(run) == {"misaligned"}


def test_a_row_that_is_not_whole_blocks_is_cut_short():
    def kernel(z, mended):
        row = ub(f32, 0, 16)
        asc.duplicate(row, 1, 12)
        drain()
        for i in range(2):
            if mended:
                asc.data_copy_pad(gm(z + 12 * i), row, asc.DataCopyExtParams(1, 48))
            else:
                asc.data_copy(gm(z + 12 * i), row, 12)

    bad, run, good = both(kernel, full(24, 0))
    assert says(run, "misaligned", "48 B", "data_copy_pad")
    assert (bad, good) == (([1] * 8 + [0] * 4) * 2, [1] * 24)


def test_padded_rows_are_not_packed_in_ub():
    def kernel(x, mended):
        rows = ub(f16, 0, 32)
        params = asc.DataCopyExtParams(1, 36) if mended else asc.DataCopyExtParams(2, 18)
        asc.data_copy_pad(rows, gm(x), params, asc.DataCopyPadExtParams(f16))
        order(E.MTE2_V)
        asc.adds(rows, rows, 1, 18)
        order(E.V_MTE3)
        asc.data_copy_pad(gm(x), rows, params)

    bad, run, good = both(kernel, np.arange(18, dtype=np.float16))
    assert (bad, good, kinds(run)) == ([*range(1, 12), *range(11, 18)], [*range(1, 19)], set())


def test_reading_the_padded_length_overruns_the_tail():
    def kernel(gamma, z, mended):
        store(z, load(gamma, 20 if mended else 32), 20)

    bad, run, good = both(kernel, full(20, 1, np.float16), full(20, 0, np.float16))
    assert says(run, "tail-overrun", "gamma", "24 B")
    assert bad == good == [1] * 20


def test_zero_padding_joins_a_softmax():
    def kernel(x, mended):
        row, total, scratch = ub(f32, 0, 8), ub(f32, 32, 8), ub(f32, 64, 8)
        padding = asc.DataCopyPadExtParams(f32, True, 0, 3, 0)
        asc.data_copy_pad(row, gm(x), asc.DataCopyExtParams(1, 20), padding)
        order(E.MTE2_V)
        count = 5 if mended else 8
        asc.reduce_max(total, row, scratch, count)
        asc.adds(row, row, -total.get_value(0), count)
        asc.exp(row, row, count)
        asc.reduce_sum(total, row, scratch, count)
        asc.muls(row, row, 1 / total.get_value(0), count)
        store(x, row, 5)

    bad, run, good = both(kernel, full(5, 1))
    assert bad == pytest.approx([0.1638] * 5, abs=1e-4)
    assert (good, kinds(run)) == (pytest.approx([0.2] * 5), set())


def test_a_gap_above_65535_wraps():
    def kernel(x, z, mended):
        tile = ub(f16, 0, 32)
        if mended:
            params = asc.DataCopyExtParams(2, 32, 70000 * 32)
            asc.data_copy_pad(tile, gm(x), params, asc.DataCopyPadExtParams(f16))
        else:
            asc.data_copy(tile, gm(x), asc.DataCopyParams(2, 1, 70000))
        store(z, tile, 32)

    x = full(70002 * 16, 0, np.float16)
    x[[4465 * 16, 70001 * 16]] = 1, 2
    bad, run, good = both(kernel, x, full(32, 0, np.float16))
    assert says(run, "parameter", "70,000", "4,464")
    assert (bad[16], good[16]) == (1, 2)
