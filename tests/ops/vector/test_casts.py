"""Casts, against exact fractions."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from ops.kit import (
    ROUND,
    both,
    f32,
    full,
    in_ub,
    kinds,
    launch,
    load,
    refused,
    same_bits,
    says,
    store,
    ub,
)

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


def test_bfloat16_moves_and_casts_but_has_no_arithmetic():
    image = np.arange(64).astype(ml_dtypes.bfloat16)
    assert in_ub(image, lambda t: asc.duplicate(t, 257, 2))[0][:3].tolist() == [256, 256, 2]
    error = refused("parameter", lambda x: asc.adds(load(x, 64), load(x, 64), 1, 64), image)
    assert "bfloat16" in error.message
    _, run = cast(np.array([3.4e38], np.float32), "bfloat16", "RINT")
    assert kinds(run) == {"overflow"}


def test_a_widening_cast_in_place_overlaps():
    def kernel(x, z, mended):
        wide = ub(f32, 0, 256)
        asc.cast(wide, load(x, 256, 1024 if mended else 0), ROUND.CAST_NONE, 256)
        store(z, wide, 256)

    bad, run, good = both(kernel, np.arange(256, dtype=np.float16), full(256, 0))
    assert says(run, "overlap", "earlier repeat")
    assert (good, bad[:64]) == ([*range(256)], good[:64])
    assert bad[64:128] != good[64:128]
