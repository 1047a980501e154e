"""What the vendor's pages and A2 source demand of a call, and what the call leaves behind."""

import numpy as np
import pytest
from ops.kit import JOINED, E, P, f16, f32, full, gm, in_ub, launch, load, order, store, ub

from npulab import asc

UNARY, BINARY = asc.UnaryRepeatParams(), asc.BinaryRepeatParams()
TO_LAST, TO_FIRST = (asc.TransposeType[f"TRANSPOSE_{to}"] for to in ("NCHW2NHWC", "NHWC2NCHW"))
SCRATCH_AT = 184 * 1024
X = np.arange(4096, dtype=np.float32)


def found(run):
    return {f"{each.kind} {each.severity}" for each in run.findings}


def transposed(t, room, sizes=(1, 16, 4, 4), kind=TO_LAST):
    asc.transpose(t[2048:], t, ub(asc.uint8, 65536, room), asc.TransposeParamsExt(*sizes, kind))


def released(take, event):
    pipe = asc.TPipe()
    pipe.release_event_id(getattr(pipe, take)(E.MTE2_V), event)


def flagged(count):
    pipe = asc.TPipe()
    order(E.V_S, [pipe.alloc_event_id(E.V_S) for _ in range(count)][-1] if count else 6)


def shared(position):
    pipe, first, second = asc.TPipe(), asc.TBufPool(position), asc.TBufPool()
    pipe.init_buf_pool(first, 256)
    pipe.init_buf_pool(second, 256, first)


def selected(t, kept_at, is_read=False):
    kept, bits = ub(f32, kept_at, 8), t.reinterpret_cast(asc.uint8)
    asc.duplicate(kept, 1.0, 8)
    if is_read:
        asc.abs(t, kept, 8)
    asc.select(t[64:], bits, t, 0.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 64)


def scaled(t, quotient):
    asc.muls(t, t, quotient(asc.number(8, asc.int32)), 64)


def one_block(t, side):
    words = t.reinterpret_cast(asc.uint16)
    asc.transpose(words, words, words, asc.TransposeParamsExt(0, 0, side, side))


def indexed(t, count, room=4096):
    asc.reduce_max(t, ub(t.dtype, 0), ub(t.dtype, 160 * 1024, room), count, cal_index=True)


REFUSED = "parameter error"
# A call on 4,096 floats in UB with one thing left open, a faulty value, a right one, the finding.
RULES = {
    "count and mask": (lambda t, k: asc.abs(t, t, 64, **k), {"mask": 8}, {}, REFUSED),
    "count and repeats": (
        lambda t, k: asc.abs(t, t, **{k: 64}, repeat_times=2, repeat_params=UNARY),
        *("count", "mask", REFUSED),
    ),
    "mask alone": (lambda t, k: asc.duplicate(t, 1, **{k: 8}), "mask", "count", REFUSED),
    "fill's stride": (lambda t, n: asc.duplicate(t, 1, 8, dst_block_stride=n), 2, 1, REFUSED),
    "index's mask": (lambda t, n: asc.create_vec_index(t, 0, 8, mask=n), 8, None, REFUSED),
    "sum's stride": (lambda t, n: asc.reduce_sum(t, t, t, 64, src_rep_stride=n), 4, 8, REFUSED),
    "sum's index": (lambda t, k: asc.reduce_sum(t, t, t, 64, cal_index=k), True, False, REFUSED),
    "count and params": (
        lambda t, n: asc.data_copy(t[64:], t, n, repeat_params=asc.DataCopyParams(1, 1)),
        *(8, None, REFUSED),
    ),
    "to NHWC": (transposed, 17 * 512, 18 * 512, "out-of-bounds error"),
    "to NCHW": (
        lambda t, n: transposed(t, n, kind=TO_FIRST),
        *(32 * 512, 33 * 512, "out-of-bounds error"),
    ),
    "one channel": (lambda t, c: transposed(t, 32, (1, c, 4, 4)), 2, 1, "out-of-bounds error"),
    "no batch": (lambda t, n: transposed(t, 32, (n, 1, 64, 64)), 1, 0, REFUSED),
    "one block": (one_block, 0, 16, REFUSED),
    "index's scratch": (lambda t, n: indexed(t, 128, n), 8, 16, "out-of-bounds error"),
    "last repeat": (
        lambda t, n: asc.reduce_max(t, t, ub(f32, 65536, 8), n),
        *(320, 319, "out-of-bounds error"),
    ),
    "16-bit index": (lambda t, n: indexed(t.reinterpret_cast(f16), n), 65537, 128, REFUSED),
    "select": (selected, SCRATCH_AT, SCRATCH_AT + 128, "overlap error"),
    "select, once read": (
        lambda t, at: selected(t, at, True),
        *(SCRATCH_AT, SCRATCH_AT - 32, "overlap warning"),
    ),
    "reserved id": (lambda t, n: order(E.V_S, n), 7, 5, "portability warning"),
    "allocated id": (lambda t, n: flagged(n), 0, 8, "portability warning"),
    "release": (lambda t, e: released("alloc_event_id", e), E.V_MTE2, E.MTE2_V, "queue warning"),
    "fetched": (lambda t, e: released("fetch_event_id", e), E.V_S, E.MTE2_V, "queue warning"),
    "pool": (lambda t, n: asc.TBufPool(P.VECCALC, n), 17, 16, REFUSED),
    "shared pool": (lambda t, at: shared(at), P.A1, P.VECIN, REFUSED),
    "quotient": (scaled, lambda n: 1 / n, lambda n: 1.0 / n.cast(f32), "parameter warning"),
    "cast late": (scaled, lambda n: (n / 9).cast(f32), lambda n: 0 / n, "parameter warning"),
    "floor": (scaled, lambda n: n / 9, lambda n: n // 9, "parameter warning"),
    "cache": (
        lambda t, to: asc.data_cache_clean_and_invalid(asc.CacheLine.ENTIRE_DATA_CACHE, t, to),
        *(asc.DcciDst.CACHELINE_ATOMIC, asc.DcciDst.CACHELINE_OUT, REFUSED),
    ),
    "words by mask": (
        lambda t, form: asc.bitwise_or(*[t.reinterpret_cast(asc.int32)] * 3, *form),
        *((64, 1, BINARY), (64,), REFUSED),
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule(name):
    call, faulty, right, finding = RULES[name]
    assert found(in_ub(X, lambda t: call(t, faulty), strict=False)[1]) == {finding}
    assert not in_ub(X, lambda t: call(t, right))[1].findings


def after(call):
    """Set four lanes, make the call, and then fill the lanes that are on."""

    def body(t):
        asc.set_vector_mask(4)
        call(t[1024:], t[2048:])
        asc.duplicate(t, -1, 0, 1, is_set_mask=False)
        asc.reset_mask()

    return body


def copy_in_counter_mode(t):
    asc.set_mask_count()
    asc.copy(t, t[1024:], 72, 2, asc.CopyRepeatParams(1, 1, 9, 16))
    asc.set_mask_norm()


def gather_with_no_stride(t):
    words = t.reinterpret_cast(asc.uint32)
    asc.duplicate(words[512:], 32, 8)
    asc.gatherb(words, words[1024:], words[512:], 1, asc.GatherRepeatParams(0, 8))


def block_maxima(t):
    asc.set_vector_mask(12)
    asc.block_reduce_max(t, t[64:], 1, 0, 1, 1, 8, is_set_mask=False)
    asc.reset_mask()


def select_by_its_own_mask(t):
    asc.duplicate(bits := t[512:].reinterpret_cast(asc.uint16), 0, 16)
    asc.select(t, bits, t, t[64:], asc.SelMode.VSEL_CMPMASK_SPR, 2, 1, BINARY, False)


def and_of_words(t):
    words = t.reinterpret_cast(asc.int32)
    asc.duplicate(words[64:], 0, 8)
    asc.bitwise_and(words, words, words[64:], 8)


ALL_ON, FOUR_ON = [-1] * 64 + [64], [-1] * 4 + [4]
PAIRS = asc.GatherMaskParams(1, 1, 8, 0)
# A call on the floats 0, 1, 2 and so on, and what they start with afterwards.
EFFECTS = {
    "a copy keeps the mask": (after(lambda a, b: asc.data_copy(a, b, 8)), FOUR_ON),
    "brcb resets it": (after(lambda a, b: asc.brcb(a, b, 1, asc.BrcbRepeatParams())), ALL_ON),
    "a TPipe resets it": (after(lambda a, b: asc.TPipe()), ALL_ON),
    "init_soc_state resets it": (after(lambda a, b: asc.init_soc_state()), ALL_ON),
    "add by count resets it": (after(lambda a, b: asc.add(a, b, b, 8, is_set_mask=False)), ALL_ON),
    "adds may keep it": (after(lambda a, b: asc.adds(a, b, 1, 8, is_set_mask=False)), FOUR_ON),
    "gather_mask": (after(lambda a, b: asc.gather_mask(a, b, 1, True, 5, PAIRS)), [-1, 1, -1, 3]),
    "copy counts a repeat": (copy_in_counter_mode, [*range(1024, 1096), *range(1152, 1224), 144]),
    "gatherb's stride of 0": (gather_with_no_stride, [*range(1032, 1040)] * 8),
    "block_reduce_max": (block_maxima, [71, 75, 2]),
    "select": (select_by_its_own_mask, [64, 65, 2]),
    "bitwise_and counts 16 bits": (and_of_words, [0, 0, 0, 0, 4]),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_an_effect(name):
    body, start = EFFECTS[name]
    result, run = in_ub(X, body)
    assert result[: len(start)].tolist() == start and not run.findings


def test_values_that_select_has_overwritten_count_as_never_written():
    def body(t):
        selected(t, SCRATCH_AT, True)
        asc.abs(t, ub(f32, SCRATCH_AT, 8), 8)

    assert "uninitialized error" in found(in_ub(X, body, strict=False)[1])


@pytest.mark.parametrize(
    ("pads", "filler"),
    [
        ([asc.DataCopyPadParams(True, 0, 1, 0xFF800000)], -np.inf),
        ([asc.DataCopyPadExtParams(f32, True, 0, 1, 3), asc.DataCopyPadParams(False, 0, 1)], 3),
    ],
)
def test_the_padding_value_goes_to_a_register_as_bits(pads, filler):
    def kernel(x):
        for n, pad in enumerate(pads):
            asc.data_copy_pad(tile := ub(f32, 32 * n, 8), gm(x), asc.DataCopyParams(1, 28), pad)
        store(x, tile, 8)

    launch(kernel, x := full(8, 1))
    assert x.tolist() == [1] * 7 + [filler]


def turns(x, sets_up=True, room=24):
    boards = gm(x), ub(asc.int32, 0, room)
    if sets_up:
        asc.init_determine_compute_workspace(*boards)
    asc.wait_pre_block(*boards)
    asc.notify_next_block(*boards)


def padded_store(x):
    asc.data_copy_pad(gm(x), load(x, 8), asc.DataCopyParams(1, 32), asc.DataCopyPadParams())


@pytest.mark.parametrize(
    ("body", "findings"),
    [
        (turns, set()),  # its workspace need not be zeros
        (lambda x: turns(x, sets_up=False), {"deadlock error"}),
        (lambda x: turns(x, room=16), {"out-of-bounds error"}),
        (lambda x: asc.sync_all(gm(x), ub(asc.int32, 0), 3), {"deadlock error"}),
        (lambda x: asc.sync_all(used_cores=1), {REFUSED}),
        (padded_store, {REFUSED}),
    ],
)
def test_a_rule_of_two_cores_in_gm(body, findings):
    run = launch(body, np.ones(64, np.int32), cores=2, options=JOINED, strict=False)
    assert found(run) == findings


@pytest.mark.parametrize(("number", "destroyed", "is_reserved"), [(2, 0, 1), (3, 0, 0), (2, 1, 0)])
def test_a_pipe_keeps_three_ids_on_a_cube_core(number, destroyed, is_reserved):
    def kernel():
        pipe = asc.TPipe()
        if destroyed:
            pipe.destroy()
        order(E.M_MTE1, number)

    run = launch(kernel, options={"kernel_type": asc.KernelType.AIC_ONLY})
    assert found(run) == ({"portability warning"} if is_reserved else set())


@pytest.mark.parametrize("has_flag", [False, True])
def test_fill_does_not_wait_for_its_stores(has_flag):
    def kernel(x):
        asc.adv.fill(gm(x), 64, 5.0)
        if has_flag:
            order(E.MTE3_MTE2)
        load(x, 64, at=65536)

    run = launch(kernel, full(64, 0), strict=False)
    assert found(run) == (set() if has_flag else {"race error"})


def test_a_dump_has_the_shape_that_it_is_given(capsys):
    in_ub(X, lambda t: asc.dump_tensor(t, 1, 3, asc.ShapeInfo((2, 2))))
    assert capsys.readouterr().out.endswith("[[0.0, 1.0], [2.0, -]]\n")
