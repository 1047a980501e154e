"""The trial run of a tiling, which the search uses to choose among its leaders."""

from __future__ import annotations

import contextvars
from collections.abc import Mapping
from functools import partial
from operator import sub

import numpy as np

from npulab.library.matmul.api import Matmul, register_matmul
from npulab.library.matmul.problem import Problem, parts
from npulab.library.matmul.server import tensor_at
from npulab.library.matmul.tiling import MatmulType, TCubeTiling
from npulab.machine.device import BLOCK_BYTES
from npulab.machine.memory import Argument
from npulab.ops.cube.fractals import SIDE
from npulab.ops.enums import CubeFormat, TPosition
from npulab.ops.memory.buffers import GlobalAddress, round_up
from npulab.ops.memory.queues import TPipe
from npulab.runtime.core import Core
from npulab.runtime.launcher import KernelType, launch
from npulab.runtime.run import Run
from npulab.runtime.session import Session


def _plain_kernel(p: Problem, t: TCubeTiling, core: Core, placed: Mapping[str, Argument]) -> None:
    """Core i takes share i, counted along M, then N, then K."""
    a, b, c = (GlobalAddress.of(placed[name]) for name in "abc")
    mm = Matmul(p.types["a"], p.types["b"], MatmulType(TPosition.GM, CubeFormat.ND, c.dtype))
    register_matmul(TPipe(), c, mm, t.create_local())
    share, rest, corner = (t.single_core_m, t.single_core_n, t.single_core_k), core.block, []
    for whole, size in zip(p.shape, share, strict=True):
        rest, place = divmod(rest, parts(whole, size))
        corner.append(place * size)
    if rest:
        return
    for axis, (address, give) in enumerate(((a, mm.set_tensor_a), (b, mm.set_tensor_b))):
        kind, outer, k = p.types["ab"[axis]], p.whole[axis], p.whole[2 + axis]
        top, left, rows, columns = corner[axis], corner[2], outer, k
        if p.k_down(axis):
            top, left, rows, columns = left, top, columns, rows
        in_nz = left * round_up(rows, SIDE) + top * BLOCK_BYTES // kind.dtype.size_bytes
        start = in_nz if kind.format == CubeFormat.NZ else top * columns + left
        give(tensor_at(address + start, kind.dtype), kind.is_trans)
    mm.set_tail(*map(min, share, map(sub, p.shape, corner)))
    result = tensor_at(c + (corner[0] * p.whole[1] + corner[1]), c.dtype)
    mm.iterate_all(result, en_atomic=int(t.single_core_k < p.shape[2]))


def trial(p: Problem, tiling: TCubeTiling) -> Run:
    """Time a plain kernel with this tiling, from a cold L2 and outside any `simulate` block."""
    m, n, k_a, k_b = (round_up(size, BLOCK_BYTES) for size in p.whole)
    sizes = {"a": m * k_a, "b": k_b * n, "c": m * n}
    arrays = {name: np.empty(size, p.types[name].dtype.numpy) for name, size in sizes.items()}
    mixed = p.cores > p.device.cube_cores  # then the cores that are counted are vector cores
    kind = KernelType.MIX_AIC_1_2 if mixed else KernelType.AIC_ONLY
    blocks = parts(tiling.used_core_num, 1 + mixed)

    def run() -> Run:
        with Session(p.device, strict=False, timing_only=True):
            return launch("trial", kind, blocks, arrays, partial(_plain_kernel, p, tiling))

    return contextvars.Context().run(run)
