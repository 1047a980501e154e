"""Elementwise instructions, against a reference that goes one element at a time."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from ops.kit import ROUND, errors, f16, f32, in_ub, kinds, same_bits, seeded

from npulab import asc

PART = 8192  # bytes for each operand


FLOATS, NUMBERS = ("float16", "float32"), ("float16", "float32", "int16", "int32")


BINARY = {
    "add": (NUMBERS, lambda a, b: a + b),
    "sub": (NUMBERS, lambda a, b: a - b),
    "mul": (NUMBERS, lambda a, b: a * b),
    "div": (FLOATS, lambda a, b: a / b),
    "max": (NUMBERS, max),
    "min": (NUMBERS, min),
    "add_relu": (FLOATS, lambda a, b: max(a + b, 0)),
    "sub_relu": (FLOATS, lambda a, b: max(a - b, 0)),
    "bitwise_and": (("int16",), lambda a, b: a & b),
    "bitwise_or": (("int16",), lambda a, b: a | b),
}


# These get the source, then the scalar 3, then what the destination held.
WITH_SCALAR = {
    "adds": (NUMBERS, lambda a, s, _: a + s),
    "muls": (NUMBERS, lambda a, s, _: a * s),
    "maxs": (NUMBERS, lambda a, s, _: max(a, s)),
    "mins": (NUMBERS, lambda a, s, _: min(a, s)),
    "leaky_relu": (FLOATS, lambda a, s, _: a if a >= 0 else a * s),
    "axpy": (FLOATS, lambda a, s, old: old + old.dtype.type(a * s)),  # it rounds the product
    "shift_left": (("int16", "int32"), lambda a, s, _: a << s),
    "shift_right": (("int16", "int32"), lambda a, s, _: a >> s),
}


UNARY = {
    "exp": (FLOATS, math.exp),
    "ln": (FLOATS, lambda a: math.log(a) if a > 0 else math.nan),
    "sqrt": (FLOATS, lambda a: math.sqrt(a) if a > 0 else math.nan),
    "abs": (FLOATS, abs),
    "relu": ((*FLOATS, "int32"), lambda a: max(a, 0)),
    "bitwise_not": (("int16",), lambda a: ~a),
}


def image_of(dtype, seed=0):
    """Three operands' worth of values, none of them zero."""
    rng, size = np.random.default_rng(seed), 3 * PART // np.dtype(dtype).itemsize
    values = rng.uniform(1, 100, size) if "int" in dtype else rng.uniform(0.1, 8, size)
    return (values * rng.choice([-1, 1], size)).astype(dtype)


@st.composite
def patterns(draw, sizes):
    """Keywords for an instruction, its strides, and each active lane's offset in each operand."""
    width = 256 // max(sizes)
    form = draw(st.sampled_from(["count", "mask", "bits"]))
    if form == "count":
        count = draw(st.integers(0, 300))
        return {"count": count}, None, [(n,) * len(sizes) for n in range(count)]
    if form == "mask":
        mask = draw(st.integers(0, width))
        active = range(mask)
    else:
        bits = draw(st.integers(0, 2**width - 1))
        mask, active = [bits % 2**64, bits >> 64], [n for n in range(width) if bits >> n & 1]
    repeats = draw(st.integers(0, 4))
    block = draw(st.integers(1, 3))
    strides = [(block, 8 * block + draw(st.integers(0, 9)))]
    strides += [(draw(st.integers(0, 5)), draw(st.integers(0, 20))) for _ in sizes[1:]]
    lanes = [
        tuple(
            ((repeat * rep + lane * size // 32 * blk) * 32 + lane * size % 32) // size
            for (blk, rep), size in zip(strides, sizes, strict=True)
        )
        for repeat in range(repeats)
        for lane in active
    ]
    return {"mask": mask, "repeat_times": repeats}, strides, lanes


def with_params(keywords, strides):
    if strides is None:
        return keywords
    kind = asc.BinaryRepeatParams if len(strides) == 3 else asc.UnaryRepeatParams
    blocks, repeats = zip(*strides, strict=True)
    return keywords | {"repeat_params": kind(*blocks, *repeats)}


@pytest.mark.parametrize("name", [*BINARY, *WITH_SCALAR, *UNARY])
@seeded(20)
@given(data=st.data())
def test_arithmetic_agrees_with_the_reference(name, data):
    types, function = (BINARY | WITH_SCALAR | UNARY)[name]
    image = image_of(data.draw(st.sampled_from(types)))
    part, operands = PART // image.itemsize, 3 if name in BINARY else 2
    keywords, strides, lanes = data.draw(patterns([image.itemsize] * operands))
    scalar = (3,) if name in WITH_SCALAR else ()

    def body(t):
        tensors = [t[n * part :] for n in range(operands)]
        getattr(asc, name)(*tensors, *scalar, **with_params(keywords, strides))

    result, _ = in_ub(image, body)
    expected = image.copy()
    for dst, *sources in lanes:
        values = [image[(n + 1) * part + offset].item() for n, offset in enumerate(sources)]
        expected[dst] = function(*values, *scalar, *[image[dst]] * len(scalar))
    assert same_bits(result, expected)


@seeded(40)
@given(data=st.data(), widens=st.booleans())
def test_cast_takes_its_repeat_from_the_wider_type(data, widens):
    image = image_of("float16")
    types = (f32, f16) if widens else (f16, f32)
    keywords, strides, lanes = data.draw(patterns([each.sizeof() for each in types]))

    def body(t):
        dst, src = t.reinterpret_cast(types[0]), t[PART // 2 :].reinterpret_cast(types[1])
        asc.cast(dst, src, ROUND.CAST_NONE, **with_params(keywords, strides))

    result, _ = in_ub(image, body)
    expected = image.copy()
    with np.errstate(over="ignore"):
        for dst, src in lanes:
            expected.view(types[0].numpy)[dst] = image[PART // 2 :].view(types[1].numpy)[src]
    assert same_bits(result, expected)


@seeded(40)
@given(data=st.data(), dtype=st.sampled_from(NUMBERS))
def test_duplicate_and_copy_touch_only_their_lanes(data, dtype):
    image = image_of(dtype)
    part = PART // image.itemsize
    keywords, strides, lanes = data.draw(patterns([image.itemsize] * 2))
    assume(strides)
    mask, repeats = keywords.values()
    (dst_block, dst_repeat), (src_block, src_repeat) = strides

    def body(t):
        params = asc.CopyRepeatParams(dst_block, src_block, dst_repeat, src_repeat)
        asc.copy(t, t[part:], mask, repeats, params)
        asc.duplicate(t[2 * part :], 7, mask, repeats, dst_block, dst_repeat)

    expected = image.copy()
    for dst, src in lanes:
        expected[dst], expected[2 * part + dst] = image[part + src], 7
    assert same_bits(in_ub(image, body)[0], expected)


@seeded(40)
@given(data=st.data(), dtype=st.sampled_from(FLOATS), mode=st.sampled_from(asc.SelMode))
def test_select_takes_src0_where_the_bit_is_set(data, dtype, mode):
    image = image_of(dtype)
    part, width = PART // image.itemsize, 256 // image.itemsize
    keywords, strides, lanes = data.draw(patterns([image.itemsize] * 3))
    by_scalar = mode == asc.SelMode.VSEL_TENSOR_SCALAR_MODE

    def body(t):
        bits, other = t[-256 + 3 * part :].reinterpret_cast(asc.uint8), t[2 * part :]
        other = 9.0 if by_scalar else other
        asc.select(t, bits, t[part:], other, mode, **with_params(keywords, strides))

    bits, expected = int.from_bytes(image[-256:].tobytes(), "little"), image.copy()
    block, repeat = strides[0] if strides else (1, 8)
    for dst, first, second in lanes:
        turn, within = divmod(dst * image.itemsize // 32, repeat)
        lane = within // block * (width // 8) + dst % (width // 8)
        bit = bits >> (lane if mode == asc.SelMode.VSEL_CMPMASK_SPR else turn * width + lane) & 1
        expected[dst] = image[part + first] if bit else 9 if by_scalar else image[2 * part + second]
    assert same_bits(in_ub(image, body)[0], expected)


@pytest.mark.parametrize("mode", asc.CMPMODE)
@pytest.mark.parametrize("dtype", FLOATS)
def test_compare_packs_bits_and_is_false_for_nan(mode, dtype):
    image = np.random.default_rng(1).choice([0, 1, 2, np.nan], 1024).astype(dtype)

    def body(t):
        bits = t.reinterpret_cast(asc.uint8)
        asc.compare(bits, t[256:], t[512:], mode, 256)
        asc.compare_scalar(bits[32:], t[256:], 1.0, mode, 256)

    test = getattr(np, f"{dtype}").__dict__[f"__{mode.name.lower()}__"]
    found = np.unpackbits(in_ub(image, body)[0].view(np.uint8)[:64], bitorder="little")
    others = [*image[512:768], *np.ones(256, dtype)]
    pairs = zip([*image[256:512]] * 2, others, strict=True)
    assert found.tolist() == [bool(test(a, b)) and not np.isnan(a + b) for a, b in pairs]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("block", "repeat"), [(1, 8), (3, 1), (2, 17)])
def test_brcb_fills_a_block_from_each_element(dtype, block, repeat):
    image = image_of(dtype)
    part, per_block = PART // image.itemsize, 32 // image.itemsize
    result, _ = in_ub(
        image, lambda t: asc.brcb(t, t[part:], 3, asc.BrcbRepeatParams(block, repeat))
    )
    for n in range(24):
        start = (n // 8 * repeat + n % 8 * block) * per_block
        image[start : start + per_block] = image[part + n]
    assert same_bits(result, image)


@pytest.mark.parametrize("dst", [0, 256])
def test_transpose_works_in_place_too(dst):
    image = np.arange(512, dtype=np.float16)
    result, _ = in_ub(image, lambda t: asc.transpose(t[dst:], t))
    assert (result[dst : dst + 256].reshape(16, 16) == image[:256].reshape(16, 16).T).all()


def test_the_count_form_has_no_repeat_limit():
    result, run = in_ub(np.ones(40_000, np.float32), lambda t: asc.adds(t, t, 1, 39_999))
    assert result.tolist() == [2] * 39_999 + [1]
    assert not run.findings


@seeded(150)
@given(
    starts=st.tuples(*[st.integers(0, 18)] * 2),
    blocks=st.tuples(st.integers(1, 2), st.integers(0, 2)),
    steps=st.tuples(*[st.sampled_from([0, 1, 4, 8, 16])] * 2),
    mask=st.sampled_from([3, 8, 20, 64]),
    repeats=st.integers(1, 3),
)
def test_overlap_follows_the_rule_repeat_by_repeat(starts, blocks, steps, mask, repeats):
    def body(t):
        params = asc.UnaryRepeatParams(*blocks, *steps)
        asc.adds(t[starts[0] * 8 :], t[starts[1] * 8 :], 1, mask, repeats, params)

    image = np.arange(1024, dtype=np.float32)
    result, run = in_ub(image, body, strict=False)
    forbidden, written = False, set()
    for repeat in range(repeats):
        dst, src = (
            [(start + repeat * step + n // 8 * block) * 8 + n % 8 for n in range(mask)]
            for start, block, step in zip(starts, blocks, steps, strict=True)
        )
        forbidden |= bool(written & set(src)) or (dst != src and bool(set(dst) & set(src)))
        written |= set(dst)
        image[dst] = image[src] + 1
    assert ("overlap" in kinds(run)) == bool(errors(run)) == forbidden
    assert same_bits(result, image)
