"""UB bank conflicts, against the measurements and examples that Huawei publishes."""

import numpy as np
import pytest
from ops.kit import E, both, f16, f32, gm, kinds, launch, load, order, says, ub

from npulab import asc
from npulab.machine import banks

# Ticks of 50 MHz for 1000 Adds of 64 repeats, with src0 at 0. From hicann/asc-devkit,
# examples/01_simd_cpp_api/05_best_practices/04_memory_access/bank_conflict_ub/README.md.
MEASURED = [
    # src1, dst, src0's block and repeat stride, ticks
    (0x10100, 0x20000, 1, 8, 2390),
    (0x4000, 0x10000, 1, 8, 4167),
    (0x10000, 0x14100, 1, 8, 4167),
    (0x10100, 0x4000, 1, 8, 2389),
    (0x10100, 0x4020, 1, 8, 3751),
    (0x10100, 0x10100, 1, 8, 2390),
    (0x10100, 0x10100, 0, 1, 3584),
    (0x10100, 0x10100, 0, 8, 2389),
]


@pytest.mark.parametrize(("src1", "dst", "block", "repeat", "ticks"), MEASURED)
def test_the_published_cases_are_within_ten_percent(src1, dst, block, repeat, ticks):
    def kernel(_):
        tensors = [ub(f32, address, 4096) for address in (dst, 0, src1)]
        params = asc.BinaryRepeatParams(1, block, 1, 8, repeat, 8)
        for _ in range(1000):
            asc.add(*tensors, 64, 64, params)

    run = launch(kernel, np.zeros(1), device="910B2", timing_only=True)
    adds = [record for record in run.launches[0].records() if record.op == "add"]
    assert (adds[-1].end - adds[0].start) * 50 / 1800 == pytest.approx(ticks, rel=0.1)
    assert kinds(run) == ({"bank-conflict"} if ticks > 3000 else set())


@pytest.mark.parametrize(("stride", "cycles"), [(1, 1), (8, 4), (16, 8), (17, 1), (145, 1)])
@pytest.mark.parametrize("side", ["dst_blk_stride", "src_blk_stride"])
def test_a_block_stride_costs_its_fullest_group(side, stride, cycles):
    def kernel(_):
        asc.abs(ub(f32, 0x10000), ub(f32, 0), 64, 1, asc.UnaryRepeatParams(**{side: stride}))

    assert next(launch(kernel, np.zeros(1)).launches[0].records()).cycles == cycles


@pytest.mark.parametrize("integer", [np.int32, np.int64])
def test_banks_above_128_kib_conflict_whatever_the_hosts_integer(integer):
    def blocks(first):
        return np.arange(first, first + 8, dtype=integer)[None]

    high = 128 * 1024 // 32
    assert banks.access_cycles([blocks(high)], blocks(high + 4), 0.75).tolist() == [1.75]


def test_a_block_stride_of_16_hits_one_bank_group():
    def kernel(x, mended):
        spread, stride = ub(f16, 65536, 4096), 17 if mended else 16
        asc.adds(spread, load(x, 128), 1, 128, 1, asc.UnaryRepeatParams(stride, 1, 8, 8))
        order(E.V_MTE3)
        asc.data_copy(gm(x), spread, asc.DataCopyParams(8, 1, stride - 1, 0))

    bad, run, good = both(kernel, np.arange(128, dtype=np.float16))
    assert says(run, "bank-conflict", "8.0 times", "17")
    assert bad == good == [*range(1, 129)]
