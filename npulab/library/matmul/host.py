"""Tiling a Matmul on the host, behind the interface of pyasc's `asc.lib.host`."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import partialmethod
from operator import gt, index
from typing import Any

from npulab.library.matmul import search
from npulab.library.matmul.problem import Problem, Shape
from npulab.library.matmul.search import Choice, as_tiling
from npulab.library.matmul.tiling import COUNTS, MatmulType, TCubeTiling, broken_rule
from npulab.machine.device import KIB, Device, get_device
from npulab.ops import dtypes
from npulab.ops.cube.instructions import MMAD_TYPES
from npulab.ops.enums import CubeFormat, TPosition
from npulab.runtime.session import current_session

_MEMORIES = ("L1", "L0C", "UB", "BT", "L0A", "L0B")


class DataType(Enum):
    DT_FLOAT, DT_FLOAT16 = dtypes.float32, dtypes.float16
    DT_INT8, DT_INT32 = dtypes.int8, dtypes.int32
    DT_BF16 = DT_BFLOAT16 = dtypes.bfloat16


class MatrixTraverse(IntEnum):
    NOSET, FIRSTM, FIRSTN = range(3)


@dataclass
class MatmulConfigParams:
    """All but `traverse` tune the vendor's own search for one of its templates."""

    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: int = 0
    traverse: MatrixTraverse = MatrixTraverse.NOSET
    en_vec_nd2nz: bool = False


def get_ascendc_platform() -> Device:
    """The device that a launch would run on here."""
    return current_session().device


class MatmulApiTiling:
    """Finds the tiling for one core. Set the types and the shape, then call `get_tiling`."""

    def __init__(self, platform: Device | str | None = None) -> None:
        device = get_device(platform or get_ascendc_platform())
        budgets = {memory: device.bytes_of(memory) for memory in _MEMORIES}
        self._problem = Problem(device, budgets)
        self._extras: dict[str, int] = {}  # fields that go into the tiling as they are
        self._choices: list[Choice] = []
        for name, dtype in zip("abc", (dtypes.half, dtypes.half, dtypes.float32), strict=True):
            self._set_type(name, TPosition.GM, CubeFormat.ND, dtype)

    def _set_type(self, name: str, pos: Any, type: Any, data_type: Any, is_trans: Any = 0) -> int:
        kind = TPosition(pos), CubeFormat(type), DataType(data_type).value, bool(is_trans)
        self._problem.types[name] = MatmulType(*kind)
        return 0

    def _set(self, **values: Any) -> int:
        vars(self._problem).update(values)
        return 0  # pyasc's code for success

    set_a_type, set_b_type = partialmethod(_set_type, "a"), partialmethod(_set_type, "b")

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        return self._set_type("c", pos, type, data_type)

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        return self._set_type("bias", pos, type, data_type)

    def enable_bias(self, is_bias_in: bool = False) -> int:
        return self._set(bias=bool(is_bias_in))

    def set_shape(self, m: int, n: int, k: int) -> int:
        """The product to tile."""
        return self._set(shape=_sizes(m, n, k))

    def set_org_shape(self, org_m_in: int, org_n_in: int, org_k_in: int, org_kb_in: int = 0) -> int:
        """The whole matrices, of which that product may be a corner."""
        return self._set(whole=_sizes(org_m_in, org_n_in, org_k_in, org_kb_in or org_k_in))

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Fix sizes of the base block. If they divide the matrix, every core gets whole blocks."""
        return self._set(base=_sizes(base_m_in, base_n_in, base_k_in))

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        return self._set(order=int(MatrixTraverse(traverse) == MatrixTraverse.FIRSTN))

    def set_buffer_space(
        self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1
    ) -> int:
        """The bytes that Matmul may use. -1 is the whole memory."""
        return self.limit(l1_size, l0_c_size, ub_size, bt_size)

    def limit(self, *sizes_bytes: int) -> int:
        """The same for the first so many of the memories. C++'s PlatformInfo gives them all."""
        for memory, size in zip(_MEMORIES, _sizes(*sizes_bytes), strict=False):
            whole = self._problem.device.bytes_of(memory)
            self._problem.budgets[memory] = whole if size < 0 else min(size, whole)
        return 0

    def set_matmul_config_params(self, *args: Any, **options: Any) -> None:
        """Takes a MatmulConfigParams, or the fields of one."""
        given = [each for each in (*args, *options.values()) if type(each) is MatmulConfigParams]
        params = given[0] if given else MatmulConfigParams(*args, **options)
        if params.mm_config_type not in (0, 1):
            raise ValueError(f"mm_config_type is 0 or 1, not {params.mm_config_type}")
        self.set_traverse(params.traverse)

    def set_batch_num(self, batch: int) -> int:
        self._extras["batch_num"] = batch
        return 0

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        self.set_shape(m, n, k)
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        return self.set_batch_num(max(batch_a, batch_b))

    def _set_layout(self, name: str, b: int, s: int, n: int, g: int, d: int) -> int:
        axes = ("b", "s1", "n", "g", "s2") if name == "c" else "bsngd"
        for axis, size in zip(axes, (b, s, n, g, d), strict=True):
            self._extras[f"{name}_layout_info_{axis}"] = size
        return 0

    set_a_layout, set_b_layout = partialmethod(_set_layout, "a"), partialmethod(_set_layout, "b")
    set_c_layout = partialmethod(_set_layout, "c")

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fill `tiling` with the best that fits. Where pyasc returns -1, this raises an error."""
        if not isinstance(tiling, TCubeTiling):
            given = type(tiling).__name__
            raise TypeError(f"get_tiling fills an asc.adv.TCubeTiling, not a {given}")
        p = self._problem.completed()
        if min(p.shape) < 1 or any(map(gt, p.shape, p.whole)):
            wanted = "positive sizes within set_org_shape's"
            raise ValueError(f"set_shape needs {wanted}, not {p.shape}")
        a, b = p.types["a"], p.types["b"]
        if a.dtype is not b.dtype or a.dtype not in MMAD_TYPES:
            raise ValueError(f"the cube cannot multiply {a.dtype} by {b.dtype}")
        m, n, k = (32 if size == -1 else size for size in p.base)
        if problem := broken_rule(TCubeTiling(base_m=m, base_n=n, base_k=k), a, b):
            raise ValueError(f"set_fix_split: {problem}")
        self._choices = search.search(p)
        if not self._choices:
            budgets = ", ".join(f"{memory} {size:,} B" for memory, size in p.budgets.items())
            raise ValueError(
                f"no tiling of {p.shape} on {p.cores} core(s), with shares {p.share} and base "
                f"blocks {p.base} (-1 is free), fits {budgets}. Fix fewer or smaller sizes."
            )
        for name, value in (vars(as_tiling(p, self._choices[0])) | self._extras).items():
            setattr(tiling, name, value)
        return 0

    def _best(self) -> Choice:
        if not self._choices:
            raise ValueError("there is no tiling yet: call get_tiling first")
        return self._choices[0]

    def get_base_m(self) -> int:
        return self._best().plan.a.base

    def get_base_n(self) -> int:
        return self._best().plan.b.base

    def get_base_k(self) -> int:
        return self._best().plan.base_k

    def explain(self) -> str:
        """Why `get_tiling` chose as it did. pyasc has no such method."""
        p, best = self._problem.completed(), self._best()
        fields, used = vars(as_tiling(p, best)), search.usage(p, best.plan)
        buffering = (f"{name}={fields[name]}" for name in (*COUNTS, "iterate_order"))
        memory = (f"{m} {n / KIB:g} of {p.budgets[m] / KIB:g} KiB" for m, n in used.items() if n)
        busy = (f"{pipe} {time_us:.1f} µs" for pipe, time_us in best.busy_us.items() if time_us)
        lists = {"Buffering": buffering, "Memory": memory, "Busy": busy}
        lines = ["Chosen (sizes are M × N × K):", _summary(best)]
        for title, items in lists.items():  # a notebook would break a long line inside a word
            lines += textwrap.wrap(f"{title}: {', '.join(items)}", 80, subsequent_indent="  ")
        others = [_summary(choice) for choice in self._choices[1:4]]
        return "\n".join(lines + ["Next best:"] * bool(others) + others)


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Also splits the product over cores: core i takes share i % rows down, i // rows across."""

    def __init__(self, platform: Device | str | None = None) -> None:
        super().__init__(platform)
        self.set_dim(self._problem.device.cube_cores)

    def set_dim(self, dim: int) -> int:
        """The most cores to use: cube cores, or in a mixed launch vector cores."""
        most = self._problem.device.vector_cores
        if not 1 <= index(dim) <= most:
            raise ValueError(f"set_dim takes 1 to {most} cores, not {dim}")
        return self._set(cores=index(dim))

    def set_single_shape(
        self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1
    ) -> int:
        return self._set(share=_sizes(single_m_in, single_n_in, single_k_in))

    def enable_multi_core_split_k(self, flag: bool) -> int:
        """Let K be split too. The kernel then adds the cores' results with en_atomic=1."""
        return self._set(split_k=bool(flag))

    def get_single_shape(self) -> Shape:
        return self._best().share

    def get_core_num(self) -> Shape:
        """The cores in all, along M and along N."""
        return self._best().cores, *self._best().grid[:2]


BatchMatmulTiling = MatmulApiTiling


def _sizes(*values: int) -> tuple[int, ...]:
    return tuple(map(index, values))


def _summary(choice: Choice) -> str:
    base = choice.plan.a.base, choice.plan.b.base, choice.plan.base_k
    grid, share, block = (" × ".join(map(str, each)) for each in (choice.grid, choice.share, base))
    time = f"{choice.trial_us:.1f} µs in a trial run" if choice.trial_us else "no trial run"
    limit = max(choice.busy_us, key=choice.busy_us.__getitem__)
    return (
        f"  {grid} cores, shares of {share}, base block {block}:\n    {time}, {limit} the busiest"
    )
