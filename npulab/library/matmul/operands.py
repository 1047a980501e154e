"""The matrices and shapes that a Matmul has been given, and the blocks of C that they make."""

from __future__ import annotations

from functools import partial
from operator import index

from npulab.library.matmul.pipeline import Block, Matrix
from npulab.library.matmul.tiling import (
    LayoutMode,
    MatmulType,
    Plan,
    TCubeTiling,
    broken_rule,
    unportable,
)
from npulab.machine.device import BLOCK_BYTES
from npulab.ops.cube.fractals import SIDE
from npulab.ops.cube.instructions import MMAD_TYPES
from npulab.ops.cube.quantising import CONVERSIONS
from npulab.ops.enums import CubeFormat
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, Tensor
from npulab.ops.scalars import Int
from npulab.runtime.core import current_core


class Operands:
    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: object = None,
        matmul_policy: int = 0,
    ) -> None:
        core = self._core = current_core()
        self._types = {"a": a, "b": b, "c": c, "bias": bias or c}
        for name, kind in self._types.items():
            core.expect("Matmul", name, kind, MatmulType)
        results = [to for at, to in CONVERSIONS if at is MMAD_TYPES.get(a.dtype)]
        if a.dtype is not b.dtype or c.dtype not in results:
            core.refuse(
                f"Matmul has no {a.dtype} × {b.dtype} into {c.dtype}. A and B share a type, of "
                f"{list(MMAD_TYPES)}. C is any of these floats, or for int8, int32 or float16; "
                "or 8-bit, with a scale."
            )
        if matmul_policy or c.format != CubeFormat.ND:
            core.refuse("npulab's Matmul has the default policy, and writes C as ND.")
        self._inputs: dict[str, tuple[Tensor, bool]] = {}
        self._bias: GlobalTensor | None = None
        self._batches = (1, 1)
        self._tiling: TCubeTiling | None = None

    def init(self, tiling: TCubeTiling) -> None:
        """Take a tiling, and the shapes in it. `register_matmul` does this if it is given one."""
        t, dtype = tiling, self._types["a"].dtype
        self._core.expect("Matmul", "tiling", t, TCubeTiling)
        if problem := broken_rule(t, dtype):
            self._core.refuse(problem)
        if finding := unportable(t):
            self._core.report("portability", finding[0], severity=finding[1])
        self._tiling, self._plan = t, Plan.of(t, dtype)
        self._shape = [int(size) for size in (t.single_core_m, t.single_core_n, t.single_core_k)]
        self._whole = [int(size) for size in (t.m, t.n, t.k_a, t.k_b or t.k_a, t.n)]
        self._along_n = int(t.iterate_order) == 1

    def set_tensor_a(self, tensor: Tensor, transpose: bool = False) -> None:
        self._set("a", tensor, transpose)

    def set_tensor_b(self, tensor: Tensor, transpose: bool = False) -> None:
        self._set("b", tensor, transpose)

    def set_bias(self, tensor: GlobalTensor) -> None:
        self._core.expect("set_bias", "tensor", tensor, GlobalTensor)
        if self._tiling is not None and not int(self._tiling.is_bias):
            self._core.report(
                "portability",
                "set_bias needs is_bias = 1 in the tiling, or the chip's Matmul keeps no room for "
                "a bias. Set it, or call enable_bias(True) before get_tiling.",
            )
        self._bias = tensor[0]

    def disable_bias(self) -> None:
        self._bias = None

    def set_tail(self, tail_m: Int = -1, tail_n: Int = -1, tail_k: Int = -1) -> None:
        """Change the size of this core's share. -1 keeps a size as it is."""
        self._require_tiling("set_tail")
        for axis, size in enumerate((tail_m, tail_n, tail_k)):
            if index(size) != -1:
                self._shape[axis] = self._core.field("set_tail", "mnk"[axis], size, 31)

    def set_single_shape(self, single_m: Int, single_n: Int, single_k: Int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def set_org_shape(
        self,
        org_m: Int,
        org_n: Int,
        org_ka: Int,
        org_kb: Int | None = None,
        org_kc: Int | None = None,
    ) -> None:
        """The sizes of the whole matrices, which give the strides. `org_kc` is the width of C."""
        sizes = org_m, org_n, org_ka, org_kb or org_ka, org_kc or org_n
        self._whole = [self._core.field("set_org_shape", "a size", each, 31) for each in sizes]

    def set_batch_num(self, batch_a: Int, batch_b: Int) -> None:
        self._batches = index(batch_a), index(batch_b)

    def _require_tiling(self, op: str) -> TCubeTiling:
        if self._tiling is None:
            self._core.refuse(f"{op} comes after register_matmul with a tiling.")
        return self._tiling

    def _set(self, name: str, tensor: Tensor, transpose: bool) -> None:
        op, kind = f"set_tensor_{name}", self._types[name]
        self._core.expect(op, "tensor", tensor, GlobalTensor, LocalTensor)
        if tensor.dtype is not kind.dtype:
            self._core.refuse(f"{op} gets {tensor.dtype}, but the MatmulType says {kind.dtype}.")
        if transpose and not kind.is_trans:
            self._core.report(
                "parameter",
                f"{op} transposes, which on a chip also needs is_trans=True in the MatmulType.",
            )
        self._inputs[name] = tensor[0], bool(transpose)

    def _in_gm(self, op: str, name: str, tensor: LocalTensor, count: int) -> GlobalTensor:
        """A copy of an operand that lies in UB."""
        raise NotImplementedError

    def _strides(self, name: str, rows: int, width: int) -> tuple[int, int]:
        """In a batch, the elements from row to row and from matrix to matrix."""
        layout = self._types[name].layout
        if layout not in (LayoutMode.BSNGD, LayoutMode.SBNGD):
            return width, rows * width
        axes = "b", "n", "g", "s2" if name == "c" else "d"
        b, n, g, d = (int(getattr(self._tiling, f"{name}_layout_info_{axis}")) for axis in axes)
        return n * g * d * (b if layout == LayoutMode.SBNGD else 1), d

    def _matrices(self, op: str, name: str, count: int, stride: int) -> list[Matrix]:
        """A or B, or `count` of them."""
        if name not in self._inputs:
            self._core.refuse(f"{op} comes after set_tensor_{name}.")
        tensor, transposed = self._inputs[name]
        side = "ab".index(name)
        k_down, nz = transposed != (name == "b"), self._types[name].format == CubeFormat.NZ
        outer, k = self._shape[side], self._shape[2]
        in_ub = isinstance(tensor, LocalTensor)  # where it is packed
        sizes = (outer, k) if in_ub else (self._whole[side], self._whole[2 + side])
        rows, width = sizes[::-1] if k_down else sizes
        if (outer > sizes[0] and k_down) or (k > sizes[1] and not k_down):
            self._core.refuse(
                f"{op} takes {outer if k_down else k} elements from each row of {name.upper()}, "
                f"but its rows have {width}. Check the tiling's m, n, k_a and k_b."
            )
        if nz:
            rows = round_up(rows, SIDE)
            width = round_up(width, BLOCK_BYTES // tensor.dtype.size_bytes)
        pitch, packed = self._strides(name, rows, width)
        if isinstance(tensor, LocalTensor):
            tensor = self._in_gm(op, name, tensor, count * packed)
        pitch = rows if nz else pitch
        starts = (i * (stride or packed) for i in range(count))
        return [Matrix(tensor[start], outer, k, pitch, k_down, nz) for start in starts]

    def _blocks(
        self,
        op: str,
        batches: tuple[int, int] = (1, 1),
        strides: tuple[int, int] = (0, 0),
        adds: bool = False,
    ) -> list[Block]:
        """The base blocks of C in the tiling's order, one product of a batch after another."""
        self._require_tiling(op)
        (m, n, k), a, b, count = self._shape, self._plan.a, self._plan.b, max(batches)
        if min(batches) < 1 or count % min(batches):
            self._core.refuse(f"{op} has batches of {batches}: one must divide the other.")
        if not (m and n and k):
            self._core.refuse(
                f"{op} has an empty share, {m} × {n} × {k}. Fill in the tiling's single_core_m, _n "
                "and _k, and skip the Matmul on a core that has no work."
            )
        if adds and (m > a.base or n > b.base):
            self._core.refuse("en_partial_sum needs a C that is one base block.")
        corners = [(row, column) for row in range(0, m, a.base) for column in range(0, n, b.base)]
        # The blocks that share a tile of the slower operand come together.
        if self._along_n:
            corners.sort(key=lambda at: (at[0] // (a.base * a.step), at[1]))
        else:
            corners.sort(key=lambda at: at[1] // (b.base * b.step))
        left, right = map(partial(self._matrices, op), "ab", batches, strides)
        blocks = []
        for i in range(count):
            pair = left[i * len(left) // count], right[i * len(right) // count]
            bias = self._bias[i * n] if self._bias is not None and not adds else None
            for row, column in corners:
                height, width = min(a.base, m - row), min(b.base, n - column)
                blocks.append(Block(*pair, bias, row, column, height, width, adds))
        return blocks
