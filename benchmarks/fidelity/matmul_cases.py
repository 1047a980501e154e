"""The published MatMul cases, on `asc.adv.Matmul` with the published tilings."""

import numpy as np

from benchmarks.fidelity.vector_cases import open_gm
from npulab import asc

ND, NZ, GM = asc.CubeFormat.ND, asc.CubeFormat.NZ, asc.TPosition.GM


def matmul(shape, shares, base, steps=(1, 1), depths=None, b="plain", dtypes=("f2", "f2")):
    """`shares` lists, for each core, the (row, column, rows, columns) of its parts of C.

    `steps` are the base blocks along K in one transfer of A and of B into L1, which has room for
    two transfers unless `depths` says otherwise. `b` is "plain", "transposed" or "nz".
    """
    (m, n, k), depths, transposed = shape, depths or [2 * step for step in steps], b == "transposed"
    tiling = asc.adv.TCubeTiling(m=m, n=n, k_a=k, k_b=k, db_l0a=2, db_l0b=2, db_l0c=1)
    tiling.single_core_m, tiling.single_core_n, tiling.single_core_k = *shares[0][0][2:], k
    tiling.base_m, tiling.base_n, tiling.base_k = base
    tiling.step_m = tiling.step_n = 1
    tiling.step_k_a, tiling.step_k_b = steps
    tiling.depth_a1, tiling.depth_b1 = depths

    @asc.jit(matmul_cube_only=True)
    def matmul_kernel(x, y, z, workspace, tiling):
        a_gm, b_gm, c_gm = open_gm(x), open_gm(y), open_gm(z)
        product = asc.adv.Matmul(
            asc.adv.MatmulType(GM, ND, x.dtype),
            asc.adv.MatmulType(GM, NZ if b == "nz" else ND, y.dtype, transposed),
            asc.adv.MatmulType(GM, ND, z.dtype),
        )
        asc.adv.register_matmul(asc.TPipe(), workspace, product, tiling)
        for row, column, rows, columns in shares[asc.get_block_idx()]:
            product.set_tensor_a(a_gm[row * k :])
            product.set_tensor_b(b_gm[column * (1 if b == "plain" else k) :], transposed)
            product.set_tail(rows, columns, k)
            product.iterate_all(c_gm[row * n + column :])
        product.end()

    x, y, z = np.zeros(m * k, dtypes[0]), np.zeros(k * n, dtypes[0]), np.zeros(m * n, dtypes[1])
    matmul_kernel[len(shares)](x, y, z, np.zeros(32, np.uint8), tiling)


def grid(part, shape, share, rounds=1, **tiling):
    """A core for each `share` of C. With several rounds, each round takes a band of the rows.

    A shortened case has fewer rows on every core, so it fetches B from HBM more often for its work.
    """
    (m, n, k), (rows, columns) = (shape[0] // part, *shape[1:]), (share[0] // part, share[1])
    band = m // rounds
    shares = [
        [(top + row, column, rows, min(columns, n - column)) for top in range(0, m, band)]
        for column in range(0, n, columns)
        for row in range(0, band, rows)
    ]
    matmul((m, n, k), shares, **tiling)


def swizzled(part, shape, cores, base, width=3, **tiling):
    """Blocks of C go to the cores in turn, down and up strips that are `width` blocks wide."""
    assert part == 1
    (m, n, _), (rows, columns, _) = shape, base
    blocks = [
        (row, column, min(rows, m - row), min(columns, n - column))
        for strip, left in enumerate(range(0, n, width * columns))
        for row in range(0, m, rows)[:: -1 if strip % 2 else 1]
        for column in range(left, min(n, left + width * columns), columns)
    ]
    shares = [blocks[core::cores] for core in range(min(cores, len(blocks)))]
    matmul(shape, shares, base, steps=(4, 4), **tiling)
