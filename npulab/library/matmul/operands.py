"""The matrices and shapes that a Matmul has been given, and the blocks of C that they make."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import index
from typing import Any

from npulab.library.matmul.config import OPTIONS, SWITCHES, MatmulConfig
from npulab.library.matmul.pipeline import MAX_PITCH, Block, Matrix, Target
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
from npulab.ops.cube.instructions import MMAD_TYPES, nz_side
from npulab.ops.cube.params import FixpipeConfig
from npulab.ops.cube.quantising import CONVERSIONS
from npulab.ops.dtypes import float32
from npulab.ops.enums import CubeFormat, TPosition
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, Tensor
from npulab.ops.scalars import Int
from npulab.runtime.core import current_core

_Pair = tuple[int, int]  # for A and B
_FORMATS = {"a": "ND NZ VECTOR", "b": "ND NZ", "c": "ND NZ ND_ALIGN"}


class Operands:
    _scale: int | GlobalTensor = 0  # one for all of C, or one for each column

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: Any = None,
        matmul_policy: int = 0,
    ) -> None:
        core = self._core = current_core()
        self._types = {"a": a, "b": b, "c": c, "bias": bias or c}
        for name, kind in self._types.items():
            core.expect("Matmul", name, kind, MatmulType)
            formats, at = _FORMATS.get(name, kind.format.name).split(), kind.position
            if kind.format.name not in formats or TPosition.GM < at < TPosition.CO2:
                given, forms = f"{kind.format.name} at {at.name}", " or ".join(formats)
                core.refuse(f"npulab's Matmul takes {name} as {forms} in GM or UB, not {given}.")
        results = [to for at, to in CONVERSIONS if at is MMAD_TYPES.get(a.dtype)]
        if a.dtype is not b.dtype or c.dtype not in results:
            core.refuse(
                f"Matmul has no {a.dtype} × {b.dtype} into {c.dtype}. A and B share a type, of "
                f"{list(MMAD_TYPES)}. C is any of these floats, or for int8, int32 or float16; "
                "or 8-bit, with a scale."
            )
        config = self._config = matmul_config or MatmulConfig()
        core.expect("Matmul", "matmul_config", config, MatmulConfig)
        self._served = core.chip.mixed and not core.chip.matmul_cube_only
        refused = {name: getattr(config, name) for name in OPTIONS["refused"]}
        self._refuse("Matmul", matmul_policy=matmul_policy, **refused)
        if self._served:  # these two say how vector cores share their cube core
            both, dual = a.ib_share and b.ib_share, config.enable_mix_dual_master
            self._refuse("Matmul", IBSHARE_on_A_and_B=both, enable_mix_dual_master=dual)
        if config.is_enable_channel_split and (c.format != CubeFormat.NZ or c.dtype is not float32):
            core.refuse("is_enable_channel_split needs a C of float32 in NZ.")
        if config.do_basic_block and a.dtype.is_int():
            core.refuse(f"the template that do_basic_block chooses takes no {a.dtype}.")
        self._inputs: dict[str, tuple[Tensor, bool]] = {}
        self._bias: Tensor | None = None
        self._batches = (1, 1)
        self._tiling: TCubeTiling | None = None

    def init(self, tiling: TCubeTiling) -> None:
        """Take a tiling, and the shapes in it. `register_matmul` does this if it is given one."""
        t, a = tiling, self._types["a"]
        self._core.expect("Matmul", "tiling", t, TCubeTiling)
        if problem := broken_rule(t, a, self._types["b"]):
            self._core.refuse(problem)
        if finding := unportable(t, self._config):
            self._core.report("portability", finding[0], severity=finding[1])
        self._tiling, self._plan = t, Plan.of(t, a.dtype)
        self._shape = [int(size) for size in (t.single_core_m, t.single_core_n, t.single_core_k)]
        self._whole = [int(size) for size in (t.m, t.n, t.k_a, t.k_b or t.k_a, t.n)]
        self._along_n = int(t.iterate_order)

    def set_tensor_a(self, tensor: Tensor, transpose: bool = False) -> None:
        self._set("a", tensor, transpose)

    def set_tensor_b(self, tensor: Tensor, transpose: bool = False) -> None:
        self._set("b", tensor, transpose)

    def set_bias(self, tensor: Tensor) -> None:
        self._allow("set_bias")
        self._expect("set_bias", "bias", tensor)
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
        self, org_m: Int, org_n: Int, org_ka: Int, org_kb: Int | None = 0, org_kc: Int | None = 0
    ) -> None:
        """The sizes of the whole matrices, which give the strides. `org_kc` is the width of C."""
        self._allow("set_org_shape")
        sizes = org_m, org_n, org_ka, org_kb or org_ka, org_kc or org_n
        self._whole = [self._core.field("set_org_shape", "a size", each, 31) for each in sizes]

    def set_batch_num(self, batch_a: Int, batch_b: Int) -> None:
        self._batches = index(batch_a), index(batch_b)

    def set_quant_scalar(self, quant_scalar: Int) -> None:
        """The scale for a float16 or 8-bit C, as fixpipe's deq_scalar."""
        self._allow("set_quant_scalar")
        self._scale = index(quant_scalar)

    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        """Such a scale, as a uint64, for each column of this core's C."""
        self._allow("set_quant_vector")
        self._core.expect("set_quant_vector", "quant_vector", quant_vector, GlobalTensor)
        self._scale = quant_vector

    def _refuse(self, op: str, **options: object) -> None:
        for name in filter(options.get, options):
            self._core.refuse(f"npulab does not model {op} with {name}: see docs/matmul.md.")

    def _allow(self, op: str) -> None:
        """All switches but that of the bias act on the messages from a vector core."""
        option, bit = SWITCHES.get(op, ("", 0))
        if bit and (self._served or op == "set_bias") and not getattr(self._config, option) & bit:
            self._core.report("portability", f"the MatmulConfig's {option} compiles {op} out.")

    def _require_tiling(self, op: str) -> None:
        self._allow(op)
        if self._tiling is None:
            self._core.refuse(f"{op} comes after register_matmul with a tiling.")

    def _expect(self, op: str, name: str, tensor: Any) -> None:
        self._core.expect(op, "tensor", tensor, GlobalTensor, LocalTensor)
        if tensor.dtype is not (dtype := self._types[name].dtype):
            whose = "the bias's, or else C's," if name == "bias" else name.upper() + "'s"
            self._core.refuse(f"{op} gets {tensor.dtype}, but {whose} MatmulType says {dtype}.")

    def _set(self, name: str, tensor: Tensor, transpose: bool) -> None:
        op, kind = f"set_tensor_{name}", self._types[name]
        self._expect(op, name, tensor)
        if transpose and not kind.is_trans:
            self._core.report(
                "parameter",
                f"{op} transposes, which on a chip also needs is_trans=True in the MatmulType.",
            )
        elif transpose and kind.format == CubeFormat.VECTOR:
            self._core.refuse(f"{op} cannot transpose an A in the format VECTOR.")
        elif kind.is_trans and not transpose and kind.dtype.size_bytes != 2:
            self._core.report(
                "portability",
                f"{op} does not transpose, but its MatmulType has is_trans=True. For {kind.dtype} "
                "the two have to agree, as the room in L1 depends on it.",
                severity="warning",  # Huawei's documents ask for it, and its code does not check
            )
        self._inputs[name] = tensor[0], bool(transpose)

    def _in_gm(self, op: str, name: str, tensor: LocalTensor, count: int) -> GlobalTensor:
        """A copy of an operand that lies in UB."""
        raise NotImplementedError

    def _strides(self, name: str, rows: int, width: int, grain: int = 1) -> tuple[int, int]:
        """In a batch, the elements from row to row and from matrix to matrix."""
        layout, width = self._types[name].layout, round_up(width, grain)
        if layout not in (LayoutMode.BSNGD, LayoutMode.SBNGD):
            return width, rows * width
        axes = "b", "n", "g", "s2" if name == "c" else "d"
        b, n, g, d = (int(getattr(self._tiling, f"{name}_layout_info_{axis}")) for axis in axes)
        d = round_up(d, grain)
        return n * g * d * (b if layout == LayoutMode.SBNGD else 1), d

    def _target(
        self, c: GlobalTensor, block: Block, shape: Sequence[int] | None, atomic: Int = 0
    ) -> Target:
        """A block's place among matrices of this shape. Without one, the block is packed at `c`."""
        form, size = self._types["c"].format, c.dtype.size_bytes
        row, column = (block.row, block.column) if shape else (0, 0)
        rows, width = shape or (round_up(block.m, SIDE), block.n)
        if form == CubeFormat.NZ:
            side = nz_side(c.dtype, self._config.is_enable_channel_split)
            rows = round_up(rows, SIDE) if side < SIDE else rows
            start, pitch = column * rows + row * side, rows * side * size // BLOCK_BYTES
            return Target(c[start], pitch, self._scale, index(atomic), side, FixpipeConfig.cfg_nz)
        grain = BLOCK_BYTES // size if form == CubeFormat.ND_ALIGN else 1
        pitch, stride = self._strides("c", rows, width, grain) if shape else (width, 0)
        start = block.product * stride + row * pitch + column
        return Target(c[start], pitch, self._scale, index(atomic), grain)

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
        if pitch > MAX_PITCH and not (nz or self._config.intrinsics_check):
            rule = "which needs intrinsics_check in the MatmulConfig"
            self._core.report("portability", f"{name.upper()} has rows of {pitch:,}, {rule}.")
        starts = (i * (stride or packed) for i in range(count))
        return [Matrix(tensor[start], outer, k, pitch, k_down, nz) for start in starts]

    def _blocks(
        self, op: str, batches: _Pair = (1, 1), strides: _Pair = (0, 0), adds: bool = False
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
        if self._types["a"].format == CubeFormat.VECTOR and m > 1:
            self._core.refuse(f"{op} has {m} rows of A, but the format VECTOR is for one.")
        if adds and (m > a.base or n > b.base):
            self._core.refuse("en_partial_sum needs a C that is one base block.")
        corners = [(row, column) for row in range(0, m, a.base) for column in range(0, n, b.base)]
        # The blocks that share a tile of the slower operand come together.
        if self._along_n:
            corners.sort(key=lambda at: (at[0] // (a.base * a.step), at[1]))
        else:
            corners.sort(key=lambda at: at[1] // (b.base * b.step))
        left, right = map(partial(self._matrices, op), "ab", batches, strides)
        blocks, biases, pitch = [], None if adds else self._bias, n * self._config.is_bias_batch
        if isinstance(biases, LocalTensor):
            biases = self._in_gm(op, "bias", biases, (count - 1) * pitch + n)
        for i in range(count):
            pair = left[i * len(left) // count], right[i * len(right) // count]
            bias = None if biases is None else biases[i * pitch]
            for row, column in corners:
                height, width = min(a.base, m - row), min(b.base, n - column)
                blocks.append(Block(*pair, bias, row, column, height, width, adds, i))
        return blocks
