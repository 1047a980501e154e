"""One valid call of every vector-side function in each of its forms, by pyasc's keywords."""

import numpy as np
from ops.kit import JOINED, PIPE, ROUND, E, P, drain, f16, f32, gm, launch, ub

from npulab import asc


def valid_calls(x):
    """A dict of (function, keywords) by label. It works only inside a kernel."""
    whole, outside = ub(f32, 0, 4096), gm(x)
    asc.duplicate(whole, 1.0, 4096)
    drain()
    a, b, c, d = (whole[n * 1024 :] for n in asc.static_range(4))
    bits, halves = d.reinterpret_cast(asc.uint8), d.reinterpret_cast(f16)
    words = [t.reinterpret_cast(asc.uint16) for t in (a, b, c)]
    pipe, queue, scratch = asc.TPipe(), asc.TQue(P.VECIN, 1), asc.TBuf(P.VECCALC)
    spare = asc.TQue(P.VECOUT, 1)
    pipe.init_buffer(queue, 3, 64)
    pipe.init_buffer(scratch, 64)
    queue.enque(queue.alloc_tensor(f32))
    calls = {}

    def one(function, label="", **keywords):
        calls[f"{function.__qualname__} {label}".strip()] = (function, keywords)

    def forms(function, params, **keywords):
        one(function, "count", **keywords, count=64)
        one(function, "mask", **keywords, mask=40, repeat_times=2, repeat_params=params)
        one(function, "bits", **keywords, mask=[5, 0], repeat_times=2, repeat_params=params)

    unary, binary = asc.UnaryRepeatParams(), asc.BinaryRepeatParams()
    for name in ("add", "sub", "mul", "div", "max", "min", "add_relu", "sub_relu"):
        forms(getattr(asc, name), binary, dst=c, src0=a, src1=b)
    for name in ("adds", "muls", "maxs", "mins", "leaky_relu", "axpy"):
        forms(getattr(asc, name), unary, dst=c, src=a, scalar=2.0)
    for name in ("exp", "ln", "sqrt", "rsqrt", "reciprocal", "abs", "relu"):
        forms(getattr(asc, name), unary, dst=c, src=a)
    for function in (asc.bitwise_and, asc.bitwise_or):
        forms(function, binary, dst=words[2], src0=words[0], src1=words[1])
    for function in (asc.shift_left, asc.shift_right):
        forms(function, unary, dst=words[2], src=words[0], scalar=3)
    forms(asc.bitwise_not, unary, dst=words[2], src=words[0])
    forms(asc.cast, unary, dst=halves, src=a, round_mode=ROUND.CAST_RINT)
    forms(asc.compare, binary, dst=bits, src0=a, src1=b, cmp_mode=asc.CMPMODE.LT)
    forms(asc.compare_scalar, unary, dst=bits, src0=a, src1_scalar=0.5, cmp_mode=asc.CMPMODE.GE)
    by_tensor = asc.SelMode.VSEL_TENSOR_TENSOR_MODE
    forms(asc.select, binary, dst=c, sel_mask=bits, src0=a, src1=b, sel_mode=by_tensor)
    by_scalar = asc.SelMode.VSEL_TENSOR_SCALAR_MODE
    one(asc.select, "scalar", dst=c, sel_mask=bits, src0=a, src1=0.0, sel_mode=by_scalar, count=9)
    one(asc.duplicate, "count", dst=c, scalar=1.0, count=9)
    strides = {"dst_block_stride": 1, "dst_repeat_stride": 8}
    one(asc.duplicate, "mask", dst=c, scalar=1.0, mask=9, repeat_times=2, **strides)
    one(asc.brcb, dst=c, src0=a, repeat_times=2, repeat_params=asc.BrcbRepeatParams())
    one(asc.copy, dst=c, src=a, mask=9, repeat_time=2, repeat_params=asc.CopyRepeatParams(1, 1, 8))
    one(asc.transpose, dst=words[2], src=words[0])
    strides = {"dst_rep_stride": 1, "src_blk_stride": 1, "src_rep_stride": 8}
    for kind in ("sum", "max", "min"):
        one(getattr(asc, f"block_reduce_{kind}"), dst=c, src=a, repeat=2, mask=64, **strides)
        one(getattr(asc, f"whole_reduce_{kind}"), dst=c, src=a, mask=9, repeat_time=2, **strides)
        function, operands = getattr(asc, f"reduce_{kind}"), {"dst": c, "src": a}
        operands["shared_tmp_buffer"] = d
        one(function, "count", **operands, count=100)
        one(function, "mask", **operands, mask=9, repeat_time=3, src_rep_stride=8)
    one(asc.reduce_max, "index", **operands, count=100, cal_index=True)

    bursts, exact = asc.DataCopyParams(2, 1, 1, 1), asc.DataCopyExtParams(2, 12, 4, 1)
    for label, dst, src in (("in", a, outside), ("out", outside, a), ("within", c, a)):
        one(asc.data_copy, label, dst=dst, src=src, count=16)
        one(asc.data_copy, f"{label} bursts", dst=dst, src=src, repeat_params=bursts)
    padding = asc.DataCopyPadExtParams(f32, True, 1, 2, 7.0)
    one(asc.data_copy_pad, "in", dst=a, src=outside, data_copy_params=exact, pad_params=padding)
    one(asc.data_copy_pad, "out", dst=outside, src=a, data_copy_params=exact)
    one(asc.set_pad_value, padding_value=1.0)
    one(asc.set_deq_scale, scale=1.0)
    one(asc.set_vector_mask, "length", length=9, dtype=f32, mode=asc.MaskMode.NORMAL)
    one(asc.set_vector_mask, "bits", mask_high=0, mask_low=5, dtype=f32, mode=asc.MaskMode.NORMAL)
    for function in (asc.set_atomic_add, asc.set_atomic_max, asc.set_atomic_min):
        one(function, dtype=f32)
    asc.set_flag(E.V_MTE2, 1)
    one(asc.set_flag, event=E.V_MTE2, event_id=0)
    one(asc.wait_flag, event=E.V_MTE2, event_id=1)
    one(asc.pipe_barrier, pipe=PIPE.PIPE_V)
    one(asc.cross_core_set_flag, flag_id=1, mode_id=0, pipe=PIPE.PIPE_MTE3)
    one(asc.sync_all, is_aiv_only=True)
    one(asc.sync_all, "software", gm_workspace=outside, ub_workspace=a, used_cores=1)
    one(asc.printf, desc="")
    one(asc.dump_tensor, tensor=a, desc=0, dump_size=0)
    one(asc.ceildiv, x=asc.get_block_num(), y=2)
    one(asc.number, value=3, dtype=asc.int64)
    one(asc.property, prop=asc.DEFAULT_C0_SIZE)
    one(asc.get_block_num().cast, dtype=f32)
    one(asc.LocalTensor, dtype=f32, pos=P.VECIN, addr=32, tile_size=8)
    one(asc.LocalTensorAuto, dtype=f32, shape=(2, 8))
    one(a.get_value, index=3)
    one(a.set_value, index=3, value=1.0)
    one(a.reinterpret_cast, dtype=f16)
    one(outside.get_value, offset=3)
    one(outside.set_value, offset=3, value=1.0)
    one(outside.set_global_buffer, buffer=x, buffer_size=8)
    hint = {"mode": asc.CacheMode.CACHE_MODE_DISABLE, "rw_mode": asc.CacheRwMode.RW}
    one(outside.set_l2_cache_hint, **hint)
    one(asc.TQue, pos=P.VECIN, depth=1)
    one(asc.TQueBind, src=P.VECIN, dst=P.VECOUT, depth=1)
    one(asc.TBuf, pos=P.VECCALC)
    one(pipe.init_buffer, "queue", que=spare, num=2, len=64)
    one(pipe.init_buffer, "buf", buf=asc.TBuf(P.VECCALC), num=64)
    one(pipe.alloc_event_id, event=E.V_S)
    one(pipe.release_event_id, id=0, event=E.V_S)
    one(scratch.get, dtype=f32, len=8)
    one(scratch.get_with_offset, size=8, buf_offset=32, dtype=f32)
    one(queue.alloc_tensor, dtype=f32)
    one(queue.deque, dtype=f32)
    one(queue.free_tensor, tensor=queue.alloc_tensor(f32))
    return calls


def with_calls(use, **how):
    """Launch a kernel that hands the valid calls to `use`."""
    x = np.zeros(256, np.float32)
    return launch(lambda x: use(valid_calls(x)), x, options=JOINED, **how)


def labels():
    found = []
    with_calls(found.extend)
    return found
