"""C = A × B in a mixed launch: each vector core asks its cube core for some rows of C.

npulab run examples/matmul_mixed.py
"""

import asc
import asc.lib.runtime as rt
import asc.runtime.config as config
import numpy as np

BLOCKS = 4  # of one cube core and two vector cores each


@asc.jit
def rows_times_b(
    a: asc.GlobalAddress,
    b: asc.GlobalAddress,
    c: asc.GlobalAddress,
    workspace: asc.GlobalAddress,
    t: asc.adv.TCubeTiling,
):
    operand = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, a.dtype)
    result = asc.adv.MatmulType(asc.TPosition.GM, asc.CubeFormat.ND, c.dtype)
    mm = asc.adv.Matmul(operand, operand, result)
    asc.adv.register_matmul(asc.TPipe(), workspace, mm, t)

    # The cube core has stayed behind in register_matmul, so this counts vector cores.
    first_row = asc.get_block_idx() * t.single_core_m
    a_gm = asc.GlobalTensor()
    b_gm = asc.GlobalTensor()
    c_gm = asc.GlobalTensor()
    a_gm.set_global_buffer(a + first_row * t.k_a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c + first_row * t.n)
    mm.set_tensor_a(a_gm)
    mm.set_tensor_b(b_gm)
    mm.iterate_all(c_gm)
    mm.end()


if __name__ == "__main__":
    config.set_platform(config.Backend.Model)
    size = 2 * BLOCKS * 128
    shapes = dict(m=size, n=512, k_a=256, k_b=256, used_core_num=2 * BLOCKS)
    share = dict(single_core_m=128, single_core_n=512, single_core_k=256)
    blocks = dict(base_m=128, base_n=256, base_k=64, db_l0a=2, db_l0b=2, db_l0c=1)
    l1 = dict(step_k_a=4, depth_a1=4, step_k_b=2, depth_b1=4)  # A whole, B in two buffers
    tiling = asc.adv.TCubeTiling(**shapes, **share, **blocks, **l1, step_m=1, step_n=1)

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-8, 8, shape).astype(np.float16) for shape in ((size, 256), (256, 512)))
    c, workspace = np.zeros((size, 512), np.float32), np.zeros(16 << 20, np.uint8)
    rows_times_b[BLOCKS, rt.current_stream()](a, b, c, workspace, tiling)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    print("C equals the product")
