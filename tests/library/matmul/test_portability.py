"""What the vendor's Matmul needs, and ours could do without."""

import numpy as np
import pytest
from library.matmul.kernels import tensor, tiling
from ops.kit import P, f16, f32, full, kinds, launch

from npulab import KernelError, asc

AS_PYASC = dict.fromkeys(("step_k_a", "step_k_b", "db_l0a", "db_l0b", "db_l0c"), 0)


AS_PYASC |= {"depth_a1": 1, "depth_b1": 1}


@pytest.mark.parametrize(
    ("fields", "slip", "words", "severity"),
    [
        ({}, "", "", None),
        ({"step_m": 0, "depth_a1": 1, "db_l0c": 0}, "", "step_m, db_l0c at 0", "error"),
        ({"depth_a1": 0}, "", "depth_a1 at 0", "error"),
        (AS_PYASC, "", "step_k_a, step_k_b, db_l0a, db_l0b, db_l0c at 0", "warning"),
        (AS_PYASC | {"depth_b1": 2}, "", "at 0", "error"),
        (AS_PYASC | {"db_l0c": 2}, "", "at 0", "error"),
        ({"depth_b1": 4}, "", "depth_b1 = 4", "error"),
        ({"is_bias": 0}, "", "is_bias", "error"),
        ({}, "workspace", "set_workspace", "error"),
        ({}, "transpose", "is_trans", "error"),
        ({}, "VECCALC", "before any init_buffer", "warning"),
        ({}, "A1", "before any init_buffer", "error"),
    ],
)
def test_what_matmul_needs(fields, slip, words, severity):
    def kernel(a, bias, room, workspace, t):
        pipe, block_of_c = asc.TPipe(), asc.TBuf(P.VECCALC)
        kinds = [(P.GM, f16), (P.GM, f16), (P.VECIN, f32)]
        mm = asc.adv.Matmul(*(asc.adv.MatmulType(at, asc.CubeFormat.ND, of) for at, of in kinds))
        if slip == "VECCALC" or (slip == "A1" and asc.ascend_is_aic()):
            pipe.init_buffer(asc.TBuf(P[slip]), 32)
        asc.adv.register_matmul(pipe, workspace, mm, t)
        pipe.init_buffer(block_of_c, 4096)
        mm.set_tensor_a(tensor(a))
        mm.set_tensor_b(tensor(a), slip == "transpose")
        mm.set_bias(tensor(bias))
        if slip != "workspace":
            mm.set_workspace(room + 1024 * asc.get_block_idx())
        for _ in mm.iterate(sync=False):
            mm.get_tensor_c(block_of_c.get(f32), en_sequential_write=True)
        mm.end()

    arrays = full(1024, 1, np.float16), full(32, 1), full(2048, 0), full(1 << 16, 0, np.uint8)
    run = launch(kernel, *arrays, tiling(32, 32, 32, **{"is_bias": 1} | fields), strict=False)
    found = [(words in each.message, each.severity) for each in run.findings]
    assert found == [(True, severity)] * bool(words)
    assert kinds(run) <= {"parameter" if slip == "transpose" else "portability"}


@pytest.mark.parametrize(
    ("dtype", "transposes", "found"),
    [
        (f16, False, []),
        (f32, True, []),
        (f32, False, [("portability", "warning")]),
        (asc.int8, False, [("portability", "warning")]),
    ],
)
def test_only_floats_of_16_bits_may_leave_is_trans_unused(dtype, transposes, found):
    run = set_a_that_may_transpose(dtype, "ND", transposes)
    assert [(each.kind, each.severity) for each in run.findings] == found


def test_a_vector_is_never_transposed():
    with pytest.raises(KernelError, match="VECTOR"):
        set_a_that_may_transpose(f16, "VECTOR", True)


def set_a_that_may_transpose(dtype, form, transposes):
    @asc.jit(matmul_cube_only=True)
    def kernel(a):
        left = asc.adv.MatmulType(P.GM, asc.CubeFormat[form], dtype, True)
        right, result = (asc.adv.MatmulType(P.GM, asc.CubeFormat.ND, of) for of in (dtype, f16))
        asc.adv.Matmul(left, right, result).set_tensor_a(tensor(a), transposes)

    return kernel[1](np.zeros(32, dtype.numpy))
