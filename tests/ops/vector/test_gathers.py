"""Gathers, transposes and merges, against NumPy."""

import numpy as np
from library.in_ub import run

from npulab import asc


def test_a_float32_transpose_is_exact():
    x = np.random.default_rng(0).integers(0, 2**32, (48, 40), np.uint32).view(np.float32)

    def body(y, x):
        for row in range(0, 48, 16):
            to = [y[i // 2 * 48 + row + i % 2 * 8 :] for i in range(16)]
            source = [x[(row + i) * 40 :] for i in range(16)]
            asc.trans_data_to_5hd(to, source, asc.TransDataTo5HDParams(False, False, 5, 48, 1))

    assert run(body, [x], [((40, 48), np.float32)]).tobytes() == x.T.tobytes()


def test_gathers():
    x, picks = np.arange(128, dtype=np.uint32), np.array([9, 0, 3, 3, 15, 1, 2, 8], np.uint32)

    def body(elements, blocks, odd, x, by_4, by_32):
        asc.gather(elements, x, by_4, 8, 8)
        asc.gatherb(blocks, x, by_32, 1, asc.GatherRepeatParams())
        asc.gather_mask(odd, x, 2, False, 0, asc.GatherMaskParams(1, 2, 8, 0))
        assert asc.get_gather_mask_remain_count() == 64

    outputs = [(8, np.uint32), ((8, 8), np.uint32), (64, np.uint32)]
    elements, blocks, odd = run(body, [x, picks * 4, picks * 32], outputs)
    assert (elements == picks + 2).all()
    assert (blocks == x.reshape(16, 8)[picks]).all()
    assert (odd == x[1::2]).all()


def merge(y, x, lengths, stops=False):
    lists = asc.MrgSortSrcList(x.dtype, x, x[8:])
    asc.mrg_sort(y, lists, asc.MrgSort4Info(lengths, stops, 3))


def test_a_merge_can_stop_when_a_list_is_used_up():
    def body(y, x):
        merge(y, x, [4, 4], stops=True)
        assert asc.get_mrg_sort_result() == (4, 2, 0, 0)

    records = np.repeat([9, 7, 5, 4, 8, 6, 2, 1], 2).astype(np.float32)
    assert run(body, [records], [(12, np.float32)])[::2].tolist() == [9, 8, 7, 6, 5, 4]


def test_gather_mask_takes_a_tensor_of_bits_over_a_ragged_length():
    def body(kept, x, bits):
        asc.gather_mask(kept, x, bits, True, 13, asc.GatherMaskParams(1, 2, 2, 0))

    x, bits = np.arange(32, dtype=np.uint32), np.full(8, 0b11_0001_0000_0011, np.uint32)
    kept = run(body, [x, bits], [(8, np.uint32)])
    assert kept.tolist() == [0, 1, 8, 12, 16, 17, 24, 28]
