"""Matmul kernels and operands that the cube's tests share."""

import numpy as np

from npulab import asc
from npulab.asc import CubeFormat, TPosition

DTYPES = {
    "float16": asc.float16,
    "bfloat16": asc.bfloat16,
    "float32": asc.float32,
    "int8": asc.int8,
}


def up(value, grain):
    return -(-value // grain) * grain


def random_matrix(rng, shape, dtype):
    if dtype == "int8":
        return rng.integers(-128, 128, shape, np.int8)
    return rng.standard_normal(shape).astype(DTYPES[dtype].numpy)


def result_like(m, n, dtype):
    return np.full((m, n), 77, np.int32 if dtype == "int8" else np.float32)


def assert_product(c, a, b, plus=0):
    expected = a.astype(np.float64) @ b.astype(np.float64) + plus
    if c.dtype == np.int32:
        np.testing.assert_array_equal(c, expected)
    else:
        np.testing.assert_allclose(c, expected, rtol=2e-6, atol=1e-6 * np.sqrt(a.shape[-1]))


def to_nz(matrix):
    """Columns of 32 B, each with its rows padded to 16."""
    c0 = 32 // matrix.itemsize
    rows, columns = matrix.shape
    padded = np.zeros((up(rows, 16), up(columns, c0)), matrix.dtype)
    padded[:rows, :columns] = matrix
    return np.ascontiguousarray(padded.reshape(len(padded), -1, c0).swapaxes(0, 1))


def tensor(address):
    result = asc.GlobalTensor()
    result.set_global_buffer(address)
    return result


def tiling(m, n, k, base=(32, 32, 32), **fields):
    sizes = dict(m=m, n=n, k_a=k, k_b=k, single_core_m=m, single_core_n=n, single_core_k=k)
    sizes |= dict(zip(("base_m", "base_n", "base_k"), base, strict=True), used_core_num=1)
    counts = "step_m step_n step_k_a step_k_b db_l0a db_l0b db_l0c"
    fields = dict.fromkeys(counts.split(), 1) | fields
    fields.setdefault("depth_a1", fields["step_m"] * fields["step_k_a"])
    fields.setdefault("depth_b1", fields["step_n"] * fields["step_k_b"])
    return asc.adv.TCubeTiling(**sizes | fields)


def registered(
    a, b, c, t, workspace, trans=(False, False), nz=(False, False), c_at=TPosition.GM, **options
):
    """A Matmul for these addresses, and its pipe."""
    pipe = asc.TPipe()
    types = [
        asc.adv.MatmulType(TPosition.GM, CubeFormat(int(nz[i])), each.dtype, trans[i])
        for i, each in enumerate((a, b))
    ]
    mm = asc.adv.Matmul(*types, asc.adv.MatmulType(c_at, CubeFormat.ND, c.dtype), **options)
    asc.adv.register_matmul(pipe, workspace, mm, t)
    return mm, pipe


@asc.jit(matmul_cube_only=True)
def matmul(
    a,
    b,
    c,
    t,
    bias: asc.ConstExpr = None,
    trans: asc.ConstExpr = (False, False),
    nz: asc.ConstExpr = (False, False),
    bias_array=0,
    workspace=0,
    config: asc.ConstExpr = None,
):
    """Each core takes one cell of a grid over M, N and, with atomic adds, K."""
    of_bias = asc.adv.MatmulType(TPosition.GM, CubeFormat.ND, bias_array.dtype) if bias else None
    mm, _ = registered(a, b, c, t, workspace, trans, nz, bias=of_bias, matmul_config=config)
    rows, columns = t.m.ceildiv(t.single_core_m), t.n.ceildiv(t.single_core_n)
    core = asc.get_block_idx()
    if core < t.used_core_num:
        row, column = core % rows * t.single_core_m, core // rows % columns * t.single_core_n
        depth = core // (rows * columns) * t.single_core_k
        a_at = depth * t.m + row if trans[0] else row * t.k_a + depth
        b_at = column * t.k_b + depth if trans[1] else depth * t.n + column
        mm.set_tensor_a(tensor(a + a_at), trans[0])
        mm.set_tensor_b(tensor(b + b_at), trans[1])
        if bias:
            mm.set_bias(tensor(bias_array + column))
        mm.set_tail(
            min(t.single_core_m, t.m - row),
            min(t.single_core_n, t.n - column),
            min(t.single_core_k, t.k_a - depth),
        )
        mm.iterate_all(tensor(c + row * t.n + column), en_atomic=int(t.single_core_k < t.k_a))
        mm.end()


def bytes_loaded(run, name):
    return sum(
        span.size_bytes
        for record in run.launches[0].records()
        for span in record.reads
        if span.space.name == name
    )
