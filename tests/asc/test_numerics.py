"""Casts against exact fractions, sums in their documented order, and the float modes."""

import math
from dataclasses import replace
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from checks.kit import ROUND, in_ub, kinds, launch, load, refused, same_bits, seeded, store, ub
from hypothesis import given
from hypothesis import strategies as st

import npulab
from npulab import asc

FIVE = ["RINT", "FLOOR", "CEIL", "ROUND", "TRUNC"]
CASTS = {
    "float16 float32, bfloat16 float32, int8 float16, uint8 float16, int16 float32": ["NONE"],
    "int32 int16, int32 int64, int64 int32": ["NONE"],
    "float32 float16": [*FIVE, "ODD", "NONE"],
    "float32 bfloat16, float32 int16, float32 int32, float32 int64, float32 float32": FIVE,
    "float16 int16, float16 int32, bfloat16 int32, int64 float32": FIVE,
    "float16 int8, float16 uint8, int16 float16, int32 float32": [*FIVE, "NONE"],
}
MODES = {tuple(pair.split()): modes for pairs, modes in CASTS.items() for pair in pairs.split(", ")}


def to_whole(value, mode):
    low = math.floor(value)
    if value == low:
        return low
    return {
        "FLOOR": low,
        "CEIL": low + 1,
        "TRUNC": math.trunc(value),
        "ROUND": math.trunc(value + Fraction(1 if value > 0 else -1, 2)),
        "ODD": low | 1,
    }.get(mode, round(value))


def rounded(value, source, target, mode):
    """What an exact value becomes in the target type."""
    if "int" in target:
        limits = np.iinfo(target)
        return min(max(to_whole(value, mode), limits.min), limits.max)
    if source == target:
        return to_whole(value, mode)
    info = ml_dtypes.finfo(target)
    exponent = abs(value.numerator).bit_length() - value.denominator.bit_length()
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result, largest = to_whole(value / step, mode) * step, float(info.max)
    if abs(result) <= largest:
        return result
    stays_finite = mode in ("TRUNC", "ODD", "FLOOR" if value > 0 else "CEIL")
    return math.copysign(largest if stays_finite else math.inf, value)


def awkward(dtype):
    """Values of every size, with ties, near-ties and the ends of each range."""
    rng, dtype = np.random.default_rng(0), getattr(asc, dtype).numpy
    bits = 8 * dtype.itemsize
    if dtype.kind in "iu":
        near = [
            sign * (2**top + 2 ** max(top - kept, 0) * odd + nudge)
            for top in range(6, bits, 4)
            for kept in (11, 24)
            for odd in (1, 3)
            for nudge in (-1, 0, 1)
            for sign in (1, -1)
        ]
        limits = np.iinfo(dtype)
        near += [0, limits.min, limits.max]
        return np.array([n for n in near if limits.min <= n <= limits.max], dtype)
    ties = [0.5, 1.5, 2.5, 127.5, 255.5, 2049, 2051, 257, 259, 32767.5, 65504, 65520, 7e4]
    ties += [2.0**31, 2.0**63, 2.0**-25, 3 * 2.0**-25, 2.0**-134, 2.0**128 - 2.0**119, 1e-45]
    with np.errstate(over="ignore", invalid="ignore"):
        raw = np.array(ties).astype(dtype).view(f"u{dtype.itemsize}")
        noise = rng.integers(0, 2**bits, 60).astype(raw.dtype)
        values = np.concatenate([raw, raw + 1, raw - 1, noise]).view(dtype)
        values = values[np.isfinite(values)]
    return np.concatenate([values, -values])


def cast(values, target, mode, **how):
    def kernel(x, z):
        result = ub(z.dtype, 65536)
        asc.cast(result, load(x, values.size), ROUND[f"CAST_{mode}"], values.size)
        store(z, result, values.size)

    z = np.zeros(values.size, getattr(asc, target).numpy)
    return z, launch(kernel, values, z, **how)


@pytest.mark.parametrize(("source", "target"), MODES)
def test_casts_agree_with_exact_fractions(source, target):
    values = awkward(source)
    for mode in MODES[source, target]:
        found = cast(values, target, mode)[0].tolist()
        for value, result in zip(values.tolist(), found, strict=True):
            assert result == rounded(Fraction(value), source, target, mode), (mode, value)


@pytest.mark.parametrize(("source", "target"), MODES)
def test_other_modes_are_refused(source, target):
    for mode in {*FIVE, "ODD", "NONE"} - set(MODES[source, target]):
        with pytest.raises(npulab.KernelError, match=f"has no CAST_{mode}"):
            cast(awkward(source), target, mode)


@pytest.mark.parametrize("mode", [*FIVE, "ODD"])
def test_casts_keep_inf_nan_and_the_sign_of_zero(mode):
    values = np.array([np.inf, -np.inf, np.nan, 0.0, -0.0], np.float32)
    result, run = cast(values, "float16", mode)
    assert same_bits(result, values.astype(np.float16))
    assert not run.findings


def test_a_missing_conversion_names_the_way_round():
    with pytest.raises(npulab.KernelError, match="by way of float16"):
        cast(np.ones(8, np.float32), "int8", "RINT")


def tree(values):
    values = list(values)
    while len(values) > 1:
        values = [sum(values[n + 1 : n + 2], values[n]) for n in range(0, len(values), 2)]
    return values[0]


def noisy(dtype):
    return (np.random.default_rng(2).standard_normal(8192) * 30).astype(dtype)


floats = st.sampled_from(["float16", "float32"])
COMBINE = {"sum": tree, "max": max, "min": min}


@seeded(40)
@given(floats, st.integers(1, 1500))
def test_a_counted_sum_adds_its_repeats_in_sequence(dtype, count):
    image = noisy(dtype)
    result, _ = in_ub(image, lambda t: asc.reduce_sum(t[1:], t[4096:], t[1024:], count))
    values, width = image[4096:][:count], 256 // image.itemsize
    parts = [tree(values[n : n + width]) for n in range(0, count, width)]
    image[1] = sum(parts[1:], parts[0])
    assert same_bits(result, image)


@seeded(120)
@given(floats, st.sampled_from(list(COMBINE)), st.data())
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


def test_saturation_clamps_half_and_leaves_float_alone():
    def body(t):
        asc.div(t, t, t[16:], 3)

    values = [1, -1, 0] + [0] * 29
    half, _ = in_ub(np.array(values, np.float16), body, **device(saturate=True))
    single, _ = in_ub(np.array(values, np.float32), body, **device(saturate=True))
    assert half[:3].tolist() == [65504, -65504, 0]
    assert same_bits(single[:3], np.array([np.inf, -np.inf, np.nan], np.float32))


@pytest.mark.parametrize(
    ("modes", "expected"),
    [
        ({}, [2.0**-15, 2.0**-10]),
        ({"flush_to_zero": True}, [0, 2.0**-10]),
        ({"denormals_are_zero": True}, [2.0**-15, 0]),
    ],
)
def test_subnormal_results_and_inputs(modes, expected):
    image = np.zeros(32, np.float16)
    image[[0, 1, 16, 17]] = 2.0**-14, 2.0**-20, 0.5, 1024
    assert (
        in_ub(image, lambda t: asc.mul(t, t, t[16:], 2), **device(**modes))[0][:2].tolist()
        == expected
    )


def test_half_rounds_after_every_instruction():
    def body(t):
        asc.adds(t, t, 1, 1)
        asc.adds(t, t, 1, 1)

    assert in_ub(np.full(16, 2048, np.float16), body)[0][0] == 2048


@pytest.mark.parametrize(("name", "power"), [("rsqrt", -0.5), ("reciprocal", -1)])
def test_the_quick_inverses_have_nine_bits(name, power):
    image = np.geomspace(1e-20, 1e20, 4096).astype(np.float32)
    result, _ = in_ub(image, lambda t: getattr(asc, name)(t, t, 4096))
    assert 2.0**-9 < np.abs(result / image.astype(float) ** power - 1).max() <= 2.0**-8


def test_bfloat16_moves_and_casts_but_has_no_arithmetic():
    image = np.arange(64).astype(ml_dtypes.bfloat16)
    assert in_ub(image, lambda t: asc.duplicate(t, 257, 2))[0][:3].tolist() == [256, 256, 2]
    error = refused("parameter", lambda x: asc.adds(load(x, 64), load(x, 64), 1, 64), image)
    assert "bfloat16" in error.message
    _, run = cast(np.array([3.4e38], np.float32), "bfloat16", "RINT")
    assert kinds(run) == {"overflow"}
