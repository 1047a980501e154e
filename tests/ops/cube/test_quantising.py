"""What fixpipe does to values on their way out."""

import numpy as np
import pytest
from ops.kit import gm

from npulab import asc


@pytest.mark.parametrize("by_column", [False, True])
def test_fixpipe_quantises_to_int8(by_column):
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

    scale, z = np.arange(-15, 17, dtype=np.float32) * 0.75, np.zeros((16, 32), np.int8)
    words = scale.view(np.uint32).astype(np.uint64) | np.uint64((-3 & 0x1FF) << 37 | 1 << 46)
    kernel[1](words, z, int(words[20]))
    assert (z == (16 * (scale if by_column else scale[20]) - 3).clip(-128, 127)).all()
