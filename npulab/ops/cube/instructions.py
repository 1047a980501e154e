"""The cube's two instructions: mmad multiplies into L0C, and fixpipe stores L0C in GM."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from npulab.machine.device import BLOCK_BYTES, Device
from npulab.machine.memory import NEVER_WRITTEN, Bytes
from npulab.machine.trace import (
    FIX,
    MTE2,
    NO_DETAIL,
    TRANSFER,
    WORK,
    Detail,
    M,
    Span,
    strided_span,
)
from npulab.ops import numerics
from npulab.ops.cube.fills import BIAS_GRAIN_BYTES
from npulab.ops.cube.fractals import FRACTAL_BYTES, SIDE, fractal_view, require, within
from npulab.ops.cube.params import (
    CO2Layout,
    FixpipeConfig,
    FixpipeParamsV220,
    MmadParams,
    PaddedFixpipeParams,
    PaddedMmadParams,
    QuantModes,
)
from npulab.ops.cube.quantising import BY_COLUMN, CONVERSIONS, convert
from npulab.ops.cube.unit_flags import await_l0c, hand_back
from npulab.ops.dtypes import DataType, bfloat16, float16, float32, int8, int32, uint64
from npulab.ops.enums import TPosition
from npulab.ops.memory.buffers import round_up
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor
from npulab.ops.numerics import Values
from npulab.runtime.core import Core, current_core

# For each input type, the type of C.
MMAD_TYPES = {float16: float32, bfloat16: float32, float32: float32, int8: int32}
_ROW_BYTES = SIDE * 4  # one row of a fractal in L0C


def k_per_cycle(device: Device, dtype: DataType) -> float:
    """How far along K a 16 × 16 step gets in one cycle."""
    return device.mmad_k_bytes_per_cycle / dtype.size_bytes / (2 if dtype is float32 else 1)


def nz_side(dtype: DataType, channel_split: bool) -> int:
    """The width of a column of a result in Nz."""
    return BLOCK_BYTES // dtype.size_bytes if channel_split or dtype.size_bytes == 1 else SIDE


def needs_barrier(m: int, n: int) -> bool:
    """Whether an mmad is too small to have written C by the time that the next one reads it."""
    return (m // SIDE) * (n // SIDE) < 10


def mmad(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: Any = None, params: Any = None
) -> None:
    """C = A × B, or C += A × B, or C = bias + A × B. `fm` is A, in Zz; `filter` is B, in Zn."""
    if params is None:
        bias, params = None, bias
    core, op = current_core(), "mmad"
    core.given(op, dst, fm, filter, bias)
    core.expect(op, "params", params, MmadParams)
    require(op, "dst", dst, "L0C")
    require(op, "fm", fm, "L0A")
    require(op, "filter", filter, "L0B")
    if filter.dtype is not fm.dtype or dst.dtype is not MMAD_TYPES.get(fm.dtype):
        core.refuse(
            f"the cube cannot multiply {fm.dtype} by {filter.dtype} into {dst.dtype}. It takes two "
            "float16, bfloat16 or float32 matrices into float32, and two int8 ones into int32."
        )
    m, n, k = core.fields(op, params, m=12, n=12, k=12)
    if not (m and n and k):
        return
    size, height, width = fm.dtype.size_bytes, round_up(m, SIDE), round_up(n, SIDE)
    b_depth = round_up(k, BLOCK_BYTES // size)
    a_depth = round_up(b_depth, SIDE) if params.k_direction_align else b_depth
    reads: tuple[Span, ...] = (
        fm.span(op, size * (k if m == 1 else height * a_depth), FRACTAL_BYTES),
        filter.span(op, size * width * b_depth, FRACTAL_BYTES),
    )
    written = dst.span(op, height * width * 4, SIDE * _ROW_BYTES)
    adds = params.is_bias or not params.cmatrix_init_val
    if bias is None and adds and params.cmatrix_source:
        bias = LocalTensor(dst.dtype, TPosition.C2, 0, n)
    if bias is not None:
        reads += (_bias_span(bias, dst.dtype, n, adds),)
    cycles = height // SIDE * (width // SIDE) * b_depth / k_per_cycle(core.device, fm.dtype)
    if params.unit_flag:
        await_l0c(core, op, params.unit_flag, written, cycles)
    results = params.useful_results if isinstance(params, PaddedMmadParams) else m * n
    detail = Detail(multiply_adds=results * k, needs_barrier=needs_barrier(m, n))
    record = core.record(WORK, M, op, cycles, reads, (written,), detail)
    if not core.compute:
        return

    # The cube works on whole fractals along M and N, and stops exactly at k.
    def operands(l0a: Bytes, l0b: Bytes, dtype: np.dtype[Any], wide: Any) -> tuple[Values, Values]:
        c0 = BLOCK_BYTES // size
        b = fractal_view(l0b, filter.address, dtype, "L0B", width // SIDE, b_depth // c0)
        if m == 1:  # a single row is read as a plain vector
            a = np.ndarray((1, k), dtype, l0a, fm.address)
        else:
            a = fractal_view(l0a, fm.address, dtype, "L0A", height // SIDE, a_depth // c0)
        a, b = a.astype(wide, order="C"), b.astype(wide, order="C")
        return a.reshape(1 if m == 1 else height, -1)[:, :k], b.reshape(width, -1)[:, :k]

    def start(plane: str, dtype: np.dtype[Any], c: Values) -> Values | None:
        if bias is None:
            return c if adds else None
        row = np.zeros(width, dtype)
        row[:n] = np.ndarray(n, dtype, getattr(bias.region.memory, plane), bias.address)
        return row.reshape(-1, 1, SIDE)

    l0a, l0b, l0c = fm.region.memory, filter.region.memory, dst.region.memory
    shape, used = (width // SIDE, height, SIDE), slice(1 if m == 1 else height)
    inputs = (*reads, written) if adds and bias is None else reads
    clean: Any = True
    if core.note_taint(record, inputs) or m == 1:
        taint = np.ndarray(shape, np.uint32, l0c.taint, dst.address)[:, used]
        a, b = operands(l0a.taint, l0b.taint, np.dtype(f"u{size}"), np.bool_)
        clean = ~(a.any(1).reshape(-1, 1) | b.any(1).reshape(-1, 1, SIDE))
        if (before := start("taint", taint.dtype, taint)) is not None:
            clean = clean & (before == 0)
        taint[...] = ~clean * np.uint32(NEVER_WRITTEN * 0x01010101)
    elif written not in inputs:
        l0c.mark_written(written.start, written.stop)
    c = np.ndarray(shape, dst.dtype.numpy, l0c.data, dst.address)[:, used]
    # No product of int8 exceeds 2**14, so float32 holds every sum of 2**10 of them exactly.
    wide = np.float32 if fm.dtype is int8 and k <= 2**10 else np.float64
    a, b = operands(l0a.data, l0b.data, fm.dtype.numpy, wide)
    _multiply(c, a, b, start("data", c.dtype, c), clean)


def _bias_span(bias: LocalTensor, dtype: DataType, n: int, adds: bool) -> Span:
    core = current_core()
    require("mmad", "bias", bias, "BT")
    if bias.dtype is not dtype:
        core.refuse(f"mmad needs a {dtype} bias for a {dtype} result, not {bias.dtype}.")
    if not adds:
        core.report(
            "parameter",
            "mmad has a bias, but cmatrix_init_val=True asks the chip to start C from zero. "
            "Pass cmatrix_init_val=False to start it from the bias.",
        )
    return bias.span("mmad", n * 4, BIAS_GRAIN_BYTES)


def _multiply(c: Values, a: Values, b: Values, before: Values | None, clean: Any) -> None:
    """Sum in float64 and then round, as float32 sums differ from one host's BLAS to the next."""
    core = current_core()
    core.float_trouble = False
    # Products of a few fractals each are too small for BLAS to wake its threads, which would wait
    # for each other on a shared machine.
    (m, k), n = a.shape, len(b)
    side = 64 if k <= 64 else 32 if k <= 256 else SIDE
    rows, columns = math.gcd(m, side), math.gcd(n, side)
    left, right = a.reshape(-1, rows, k), b.reshape(-1, 1, columns, k)
    product = (left @ right.swapaxes(2, 3)).reshape(-1, m, columns // SIDE, SIDE)
    exact: Values = product.swapaxes(1, 2)  # in L0C's order
    if c.dtype == np.int32:
        exact = exact.reshape(c.shape)
        c[...] = (exact if before is None else exact + before).clip(-(2**31), 2**31 - 1)
        return
    total = exact.astype(np.float32, order="C").reshape(c.shape)
    if before is not None:
        total += before
    if core.float_trouble:
        exact = exact.reshape(c.shape)
        sources = [exact] if before is None else [exact, np.broadcast_to(before, c.shape)]
        total = numerics.check_overflow("mmad", total, sources, clean)
    c[...] = total


def fixpipe(
    dst: Any,
    src: LocalTensor,
    params: FixpipeParamsV220,
    config: FixpipeConfig = FixpipeConfig.cfg_row_major,
    scales: LocalTensor | GlobalTensor | None = None,
) -> None:
    """Store a result in GM or L1. On the way it can be scaled, cast, pass a ReLU, and be added.

    `scales` has a uint64 for each column, in L1.
    """
    core, op = current_core(), "fixpipe"
    core.given(op, dst, src, scales)
    to_l1 = getattr(dst, "where", "") == "L1"
    require(op, "dst", dst, "L1" if to_l1 else "GM")
    require(op, "src", src, "L0C")
    core.expect(op, "params", params, FixpipeParamsV220)
    core.expect(op, "config", config, FixpipeConfig)
    mode = CONVERSIONS.get((src.dtype, dst.dtype))
    if scales is not None:
        mode = BY_COLUMN.get(mode)  # type: ignore[arg-type]
    if mode is None or mode != params.quant_pre:
        known = ", ".join(f"{a} to {b}" for a, b in CONVERSIONS)
        mend = f"npulab has {known}" if mode is None else f"Pass quant_pre=QuantModes.{mode.name}"
        given = QuantModes(params.quant_pre).name
        core.refuse(f"{op} cannot turn {src.dtype} into {dst.dtype} by {given}. {mend}.")
    if config.layout == CO2Layout.COLUMN_MAJOR:
        core.refuse(f"{op} has COLUMN_MAJOR, but this chip stores only row-major or Nz.")
    nz, size, split = config.layout == CO2Layout.NZ, dst.dtype.size_bytes, params.is_channel_split
    if to_l1 and (not nz or size == 4):
        core.refuse(f"{op} into L1 stores Nz, of an 8- or 16-bit type.")
    if split and (not nz or dst.dtype is not float32 or params.unit_flag):
        core.refuse(f"{op} takes is_channel_split only for float32 in Nz, with no unit_flag.")
    side = nz_side(dst.dtype, split)
    m = within(core, op, params, "m_size", 0, 65535 if nz else 8192)
    n, count = core.fields(op, params, n_size=12, nd_num=16)
    across = core.field(op, "src_stride", params.src_stride, 16) * _ROW_BYTES
    pitch = core.field(op, "dst_stride", params.dst_stride, 32) * (BLOCK_BYTES if nz else size)
    if not (m and n and count):
        return
    if nz and (n % side or dst.address % BLOCK_BYTES):
        rule = f"Nz columns are {side} elements wide and start on 32 B"
        core.fail("misaligned", f"{op} has n_size = {n} at byte {dst.address:,}, but {rule}.")
    if not pitch:
        core.refuse(f"{op} has dst_stride = 0. Give it the width of the matrix in GM.")
    columns = -(-n // SIDE)
    bursts, length = (n // side, m * side * size) if nz else (m, n * size)
    words, also_reads = _scales(core, scales, n, params)
    if bursts > 1 and pitch < length:
        core.report(
            "overlap",
            f"{op} stores runs of {length:,} B only {pitch:,} B apart, and the chip writes them in "
            "no fixed order. Raise dst_stride to the width of the matrix in GM.",
        )

    def gather(plane: Bytes, dtype: np.dtype[Any]) -> Values:
        view = np.ndarray((columns, m, SIDE), dtype, plane, src.address, (across, _ROW_BYTES, 4))
        return view.transpose(1, 0, 2).reshape(m, -1)[:, :n]

    for matrix in range(1 if nz else count):
        if matrix:
            src = src[within(core, op, params, "src_nd_stride", 0, 512) * SIDE * SIDE]
            dst = dst[core.field(op, "dst_nd_stride", params.dst_nd_stride, 16)]
        memory = src.region.memory
        read = strided_span(memory.space, src.address, columns, m * _ROW_BYTES, across)
        src.span(op, read.stop - read.start, _ROW_BYTES)
        if to_l1:
            kind, written, detail = WORK, dst.bursts(op, bursts, length, pitch), NO_DETAIL
        else:
            kind, written = TRANSFER, dst.span(op, bursts, length, pitch, True)
            detail = dst.detail(True)
        cycles = m * columns * SIDE / core.device.fixpipe_elements_per_cycle
        if params.unit_flag:
            await_l0c(core, op, params.unit_flag, read, cycles)
        core.record(kind, FIX, op, cycles, (read, *also_reads), (written,), detail)
        if params.unit_flag:
            hand_back(core, op, read)
        if not core.compute:
            continue
        if not memory.is_written(read.start, read.stop):
            taint = gather(memory.taint, np.dtype(np.uint32))[:, : getattr(params, "useful_n", n)]
            for row, column in np.argwhere(taint)[:1].tolist():
                inside = column // SIDE * across + row * _ROW_BYTES + column % SIDE * 4
                what = f"{op} to {'L1' if to_l1 else dst.argument.name} stores"
                src[inside // 4].require_written(what, np.ones((1, 1), np.uint8), 0)
        values = convert(gather(memory.data, src.dtype.numpy), dst.dtype, params, words)
        if nz:
            values = values.reshape(m, bursts, side).swapaxes(0, 1).reshape(bursts, -1)
        stored = np.ascontiguousarray(values).view(np.uint8)
        if to_l1:
            data, marks = dst.rows(bursts, length, pitch)
            data[...], marks[...] = stored, 0
        else:
            dst.store(stored, pitch)


def _scales(core: Core, scales: Any, n: int, params: Any) -> tuple[Any, tuple[Span, ...]]:
    """The scale of each column, and what fixpipe reads for them."""
    if scales is None:
        return None, ()
    if getattr(scales, "dtype", None) is not uint64:
        core.refuse("fixpipe needs a tensor of uint64 for its scales.")
    if isinstance(params, PaddedFixpipeParams):  # Matmul passes them straight from GM
        row = 1, params.useful_n * 8, n * 8
        read = scales.span("fixpipe", *row)
        core.record(TRANSFER, MTE2, "data_copy", 0, (read,), (), scales.detail(False))
        core.order(MTE2, FIX, "fixpipe")
        return np.resize(scales.load(*row)[0][0].view(np.uint64), n), ()
    require("fixpipe", "scales", scales, "L1")
    read = scales.span("fixpipe", n * 8)
    if core.compute:
        scales.require_written("fixpipe scales by", scales.rows(1, n * 8, n * 8)[1], 0)
    return scales.elements(n), (read,)
