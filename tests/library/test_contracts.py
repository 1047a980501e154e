"""Calls that break a contract are reported, and their nearest right twins are not."""

from pathlib import Path

import numpy as np
import pytest
from library.in_ub import run

from npulab import asc
from npulab.asc import adv
from npulab.runtime import KernelError
from scripts import library_table

X = np.linspace(1, 2, 512, dtype=np.float32)
ROWS = adv.SoftMaxShapeInfo(8, 64, 8, 64)


def call(body, dtype=np.float32, temp_bytes=8192):
    """body(y, x, w, temp) on tensors of 512 elements."""
    return run(body, [X.astype(dtype)] * 2, [(512, dtype)], temp_bytes)


def finding(body, **how):
    with pytest.raises(KernelError) as caught:
        call(body, **how)
    return caught.value.kind, str(caught.value)


def softmax(y, x, t, tiling=None, shape=ROWS, **options):
    adv.softmax(y, None, None, x, tiling, t, shape=shape, **options)


def filled(rows=8, room=8192, **changes):
    tiling = adv.SoftMaxTiling()
    adv.softmax_tiling_func((rows, 64), 4, room, tiling)
    vars(tiling).update(changes)
    return tiling


def rms(**changes):
    tiling = adv.RmsNormTiling()
    adv.get_rms_norm_tiling_info((1, 8, 64), (1, 8, 64), 1024, 4, tiling)
    vars(tiling).update(changes)
    return tiling


def reduce_and_read(y, x, t, reuse):
    adv.reduce_max(y, x, (4, 128), temp_buffer=t, reuse_source=reuse)
    x.get_value(0)


def use_and_read(y, x, t, function):
    asc.duplicate(t.reinterpret_cast(asc.float32), 1, 8)
    function(y, x, 512, t)
    t.get_value(0)


def as_bytes(tensor):
    return tensor.reinterpret_cast(asc.uint8)


def top(y, x, w, t, tiling):
    places = w.reinterpret_cast(asc.int32)
    adv.topk(y, places, x, None, None, 8, tiling, adv.TopKInfo(2, 64, 64), True, t)


def top_tiling(rows, k):
    adv.topk_tiling_func(64, rows, k, 4, tiling := adv.TopkTiling())
    return tiling


# The call, a wrong and a right value for its last parameter, and the finding.
TWINS = [
    (lambda y, x, w, t, v: v(x, x, 512), adv.silu, adv.floor, "overlap", "overlaps src"),
    (lambda y, x, w, t, v: v(x, x, 512, t), adv.sign, adv.tanh, "overlap", "overlaps src"),
    (lambda y, x, w, t, v: adv.sin(x, x, 512, t, v), True, False, "overlap", "overlaps src"),
    (lambda y, x, w, t, v: adv.tanh(x[v:], x, 256, t), 8, 256, "overlap", "overlaps src"),
    (lambda y, x, w, t, v: adv.swiglu((x, w, y)[v], x, w), 0, 2, "overlap", "overlaps src0"),
    (lambda y, x, w, t, v: adv.geglu((x, w, y)[v], x, w), 1, 2, "overlap", "overlaps src1"),
    (lambda y, x, w, t, v: v(y, x, 512, as_bytes(x)), adv.tanh, adv.floor, "overlap", "temp_buf"),
    (lambda y, x, w, t, v: adv.rmsnorm((w, x)[v], x, w, 0, rms(), t), 0, 1, "overlap", "gamma"),
    (lambda y, x, w, t, v: adv.sin(y, x, 512, t[8192 - v :]), 736, 768, "capacity", "768 B"),
    (lambda y, x, w, t, v: adv.exp(y, x, 512, v), 5, 0, "capacity", "no buffer has claimed"),
    (
        lambda y, x, w, t, v: softmax(y, x, t[7648:], filled(room=v)),
        8192,
        544,
        "capacity",
        "Tiling",
    ),
    (lambda y, x, w, t, v: reduce_and_read(y, x, t, v), True, False, "uninitialized", "reduce_max"),
    (lambda y, x, w, t, v: use_and_read(y, x, t, v), adv.erf, adv.log, "uninitialized", "erf"),
    (
        lambda y, x, w, t, v: softmax(y, x, t, filled(v, range_m=0)),
        8,
        4,
        "parameter",
        "range_m = 0",
    ),
    (
        lambda y, x, w, t, v: adv.rmsnorm(y, x, w, 0, rms(loop_round=v), t),
        1,
        2,
        "parameter",
        "loop",
    ),
    (lambda y, x, w, t, v: top(y, x, w, t, top_tiling(4, v)), 4, 8, "parameter", "TopkTiling"),
    (lambda y, x, w, t, v: adv.broadcast(y, x, (4, 8), (4, 1), t, v), 0, 1, "parameter", "axis"),
    (lambda y, x, w, t, v: adv.broadcast(y, x, (4, v), (1, v), t), 7, 8, "parameter", "blocks"),
    (lambda y, x, w, t, v: adv.sum(y, x, adv.SumParams(2, v, 9), t), 9, 16, "parameter", "padded"),
    (lambda y, x, w, t, v: adv.tanh(y, x, v, t), 520, 512, "out-of-bounds", "tanh touches"),
    (lambda y, x, w, t, v: adv.rmsnorm(y, x, v and w, 0, rms(), t), None, 1, "parameter", "None"),
    (
        lambda y, x, w, t, v: softmax(y, x, t, None, adv.SoftMaxShapeInfo(*v), basic_block=True),
        (4, 64, 4, 64),
        (8, 64, 8, 64),
        "parameter",
        "basic_block",
    ),
    (
        lambda y, x, w, t, v: softmax(y, x, t, config=adv.SoftmaxConfig(True, 8, v)),
        32,
        64,
        "parameter",
        "config",
    ),
]


@pytest.mark.parametrize(("body", "wrong", "right", "kind", "words"), TWINS)
def test_only_the_wrong_twin_is_reported(body, wrong, right, kind, words):
    call(lambda *tensors: body(*tensors, right))
    found, message = finding(lambda *tensors: body(*tensors, wrong))
    assert found == kind and words in message


def test_the_type_decides_what_a_function_allows():
    call(lambda y, x, w, t: adv.swiglu(x, x, w, temp_buffer=t), np.float16)
    _, message = finding(lambda y, x, w, t: adv.reduce_sum(y, x, (4, 128)), dtype=np.float16)
    assert "one type out of float32." in message


def test_power_over_its_base_is_a_warning():
    @asc.jit
    def kernel():
        x = asc.LocalTensorAuto(asc.float32, 64)
        asc.duplicate(x, 3, 64)
        adv.power(x, x, 2.0, 64)

    assert [(f.kind, f.severity) for f in kernel[1]().findings] == [("overlap", "warning")]


# Worked out by hand from the vendor's tiling sources.
@pytest.mark.parametrize(
    ("helper", "arguments", "facts", "sizes"),
    [
        ("sigmoid_max_min", ([1000], 2), {}, (2000, 256)),
        ("sin_max_min", ([1000], 4, True), {}, (8000, 512)),
        ("sin_max_min", ([1000],), {}, (16000, 2048)),
        ("gelu_max_min", ([1000], 2), {}, (12000, 768)),
        ("silu", ([1000], 4), {}, (0, 0)),
        ("power_max_min", ([1000], 4), {"other": [1]}, (20256, 1536)),
        ("power_max_min", ([1000], 2), {"other": [1000]}, (28256, 2048)),
        ("softmax_min", ([8, 1024], 2), {}, 4416),
        ("softmax_flash_v2_min", ([8, 1024], 2), {"basic_block": True}, 37120),
        ("rms_norm_max_min", ([1, 8, 1024], 2), {}, (65600, 8224)),
        ("layer_norm_max_min", ([1, 8, 1024, 1000], 4), {}, (98368, 12352)),
        ("reduce_sum_max_min", ([8, 1024], 4), {}, (16384, 16384)),
        ("reduce_max_max_min", ([8, 100], 4), {"pattern": adv.ReducePattern.RA}, (1664, 1664)),
        ("sum_max_min", (4096, 4), {}, (256, 256)),
        ("broadcast_max_min", ([19, 7], 4), {"source": [19, 1]}, (1376, 512)),
        ("topk_max_min", ([64, 32], 4), {"mode": adv.TopKMode.TOPK_NSMALL}, (24640, 24640)),
    ],
)
def test_the_helpers_give_the_vendors_sizes(helper, arguments, facts, sizes):
    assert getattr(adv, f"get_{helper}_tmp_size")(*arguments, **facts) == sizes


def test_the_helpers_fill_a_tiling_or_say_that_they_cannot():
    assert (rms().main_bs_length, rms().loop_round, rms().tail_bs_length) == (3, 2, 2)
    assert (filled(24, 8192).split_m, filled(20, 8192).tail_m) == (8, 4)
    assert not adv.get_rms_norm_tiling_info((1, 8, 64), (1, 8, 64), 256, 4, adv.RmsNormTiling())
    assert not adv.topk_tiling_func(64, 1, 65, 4, adv.TopkTiling())
    with pytest.raises(TypeError, match="go_faster"):
        adv.get_sin_max_min_tmp_size([8], go_faster=True)


def test_the_manual_has_the_table_of_contracts():
    page = Path(library_table.PAGE).read_text("utf-8")
    assert library_table.table() in page, "run python -m scripts.library_table"
