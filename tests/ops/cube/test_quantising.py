"""What fixpipe does to values on their way out."""

import numpy as np
import pytest
from ops.kit import gm

import npulab
from npulab import asc

SCALES = np.arange(-15, 17, dtype=np.float32) * 0.75


def quantised(words, by_column, dtype=np.int8):
    """Sums of 16, scaled by all the words or by one."""

    @asc.jit(insert_sync=True)
    def kernel(words, z, word: asc.ConstExpr[int]):
        at = asc.TPosition
        a, b = (asc.LocalTensor(asc.half, position, 0, 512) for position in (at.A2, at.B2))
        c, scales = asc.LocalTensor(asc.float32, at.CO1, 0, 512), None
        for ones in (a, b):
            asc.init_const_value(ones, asc.InitConstValueParams(1, 2, 0, 1))
        asc.mmad(c, a, b, asc.MmadParams(16, 32, 16))
        if by_column:
            scales = asc.LocalTensor(asc.uint64, at.C1, 0, 32)
            asc.data_copy(scales, gm(words), 32)
        mode = asc.QuantModes.VQF322B8_PRE if by_column else asc.QuantModes.QF322B8_PRE
        asc.fixpipe(gm(z), c, asc.FixpipeParamsV220(32, 16, 16, 32, mode, word), scales=scales)

    z = np.zeros((16, 32), dtype)
    kernel[1](words, z, int(words[20]))
    return z


def words_of(scales, signed, more=0):
    return scales.view(np.uint32) | np.uint64((-3 & 0x1FF) << 37 | signed << 46 | more)


@pytest.mark.parametrize("by_column", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_fixpipe_quantises_to_8_bits(by_column, dtype):
    limits, shift = np.iinfo(dtype), 1 << 36  # which acts only on integers
    z = quantised(words_of(SCALES, dtype is np.int8, shift), by_column, dtype)
    exact = 16 * (SCALES if by_column else SCALES[20]) - 3
    assert (z == exact.clip(limits.min, limits.max)).all()


def test_the_scale_and_not_the_tensor_gives_the_sign():
    with pytest.raises(npulab.KernelError, match="1 << 46"):
        quantised(words_of(SCALES, False), True)
    with npulab.simulate(strict=False):
        z = quantised(words_of(SCALES, False), True)
    assert (z.view(np.uint8) == (16 * SCALES - 3).clip(0, 255)).all()


def test_a_scale_is_finite():
    with pytest.raises(npulab.KernelError, match="inf or NaN"):
        quantised(words_of(np.full(32, np.inf, np.float32), True), False)
