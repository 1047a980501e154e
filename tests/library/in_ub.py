"""Calling a function on copies of arrays in UB."""

import numpy as np

from npulab import asc

UB_BYTES = 192 * 1024
FLOATS = [np.float32, np.float16]


def run(body, inputs, outputs, temp_bytes=None):
    """Call body(*outputs, *inputs[, temp]) on copies in UB. An output is (shape, dtype).

    Beside a temp no byte of UB is left unclaimed. For 0 bytes the temp is None.
    """
    results = [np.zeros(shape, dtype) for shape, dtype in outputs]
    arrays = [*results, *inputs]

    @asc.jit(insert_sync=True)
    def kernel(a, b, c, d, e, f):
        pairs = []
        for address, array in zip((a, b, c, d, e, f), arrays, strict=False):
            gm = asc.GlobalTensor()
            gm.set_global_buffer(address)
            pairs.append((gm, tensor(address.dtype, array.size), array.size))
        for gm, local, count in pairs:
            params = asc.DataCopyExtParams(1, count * gm.dtype.sizeof())
            asc.data_copy_pad(local, gm, params, asc.DataCopyPadExtParams(gm.dtype))
        temp = []
        if temp_bytes is not None:
            temp = [tensor(asc.uint8, temp_bytes) if temp_bytes else None]
            tensor(asc.uint8, UB_BYTES - ends[-1])
        body(*(local for _, local, _ in pairs), *temp)
        for gm, local, count in pairs[: len(results)]:
            asc.data_copy_pad(gm, local, asc.DataCopyExtParams(1, count * gm.dtype.sizeof()))

    def tensor(dtype, count):
        ends.append(ends[-1] + -(-count * dtype.sizeof() // 32) * 32)
        return asc.LocalTensor(dtype, asc.TPosition.VECCALC, ends[-2], count)

    ends = [0]
    done = kernel[1](*arrays, *(np.zeros(8, np.int32) for _ in range(6 - len(arrays))))
    assert not done.findings
    return results[0] if len(results) == 1 else results


def uniform(low, high, shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def assert_close(got, expected, scale=1):
    tolerance = scale * (1e-3 if got.dtype == np.float16 else 1e-6)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
