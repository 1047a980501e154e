"""What all high-level functions share: scratch, barriers and refusals."""

import numpy as np
import pytest
from library.in_ub import run
from ops.kit import f32, full, launch, load, store, ub

import npulab
from npulab import asc
from npulab.asc import adv
from npulab.runtime import KernelError


def merge(y, x, lengths, stops=False):
    lists = asc.MrgSortSrcList(x.dtype, x, x[8:])
    asc.mrg_sort(y, lists, asc.MrgSort4Info(lengths, stops, 3))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda y, x, i: asc.gather(y, x, i, 0, 8), "Offsets count bytes"),
        (lambda y, x, i: asc.gather(y, x, i, 4096, 1), "out-of-bounds"),
        (lambda y, x, i: asc.gather(x[8:], x, i, 32, 1) or asc.sort32(x, x, i, 1), "in place"),
        (lambda y, x, i: merge(y, x, [4, 4]), "do not fall"),
        (lambda y, x, i: adv.softmax(y, None, None, x, adv.SoftmaxTiling()), "ShapeInfo"),
        (lambda y, x, i: adv.topk(y, i, x, None, None, 9, None, adv.TopKInfo(1, 32, 8)), "k = 9"),
        (lambda y, x, i: adv.sin(y, i), "one type"),
    ],
)
def test_mistakes_are_named(body, words):
    with pytest.raises(KernelError, match=words):
        run(body, [np.arange(64, dtype=np.float32), np.arange(64, dtype=np.uint32)], [(64, "f")])


def test_a_function_without_room_for_its_scratch_says_so():
    with pytest.raises(KernelError, match="needs 768 B of scratch"):
        run(lambda y, x, _: adv.sin(y, x), [np.ones(64, "f")], [(64, "f")], 0)


def test_timing_only_takes_the_same_time():
    @asc.jit(insert_sync=True)
    def kernel():
        x, y = asc.LocalTensorAuto(asc.float32, 256), asc.LocalTensorAuto(asc.float32, 256)
        index = asc.LocalTensorAuto(asc.int32, 64)
        adv.arange(x, 0, 0.1, 256)
        adv.broadcast(y, x, (4, 63), (4, 1))
        adv.topk(y, index, x, None, None, 64, None, adv.TopKInfo(1, 256, 256))

    cycles = kernel[1]().cycles
    with npulab.simulate(timing_only=True):
        assert kernel[1]().cycles == cycles


def test_a_library_function_brings_its_own_barriers():
    def kernel(x):
        result = ub(f32, 1024, 64)
        asc.adv.sigmoid(result, load(x, 64, room=64), count=64)
        store(x, result, 64)

    assert not launch(kernel, full(64, 0), options={"auto_sync": False}).findings
