"""Shorthand for the small kernels of the simulator's tests."""

import inspect

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import npulab
from npulab import asc

P, E, PIPE, ROUND = asc.TPosition, asc.HardEvent, asc.PipeID, asc.RoundMode
JOINED = {"kernel_type": asc.KernelType.MIX_AIV_1_0}  # vector cores that can wait for each other
f16, f32, i32 = asc.float16, asc.float32, asc.int32


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def launch(body, *arguments, cores=1, options=None, **how):
    """Run a plain function as a kernel."""
    with npulab.simulate(**how) as run:
        asc.jit(**options or {})(body)[cores](*arguments)
    return run


def refused(kind, body, *arguments, **how):
    """The KernelError that a strict launch must raise."""
    with pytest.raises(npulab.KernelError) as caught:
        launch(body, *arguments, **how)
    assert caught.value.kind == kind, caught.value.message
    return caught.value


def kinds(run):
    return {finding.kind for finding in run.findings}


def errors(run):
    return [finding for finding in run.findings if finding.severity == "error"]


def line_of(function, text):
    """The number of the one line of a function that holds this text."""
    lines, first = inspect.getsourcelines(function)
    (number,) = (first + n for n, line in enumerate(lines) if text in line)
    return number


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def ub(dtype, address, size=0):
    return asc.LocalTensor(dtype, P.VECCALC, address, size)


def drain():
    asc.pipe_barrier(PIPE.PIPE_ALL)


def order(event, event_id=0):
    asc.set_flag(event, event_id)
    asc.wait_flag(event, event_id)


def load(address, count, at=0, room=0):
    """A tensor in UB that holds `count` elements from GM, ready for any pipe."""
    tensor, size_bytes = ub(address.dtype, at, room), count * address.dtype.sizeof()
    params = asc.DataCopyExtParams(1, size_bytes)
    asc.data_copy_pad(tensor, gm(address), params, asc.DataCopyPadExtParams(address.dtype))
    drain()
    return tensor


def loaded(address, count):
    """The same, in a tensor whose place and flags are left to the compiler."""
    tensor = asc.LocalTensorAuto(address.dtype, count)
    asc.data_copy(tensor, gm(address), count)
    return tensor


def store(address, tensor, count):
    drain()
    asc.data_copy_pad(gm(address), tensor, asc.DataCopyExtParams(1, count * tensor.dtype.sizeof()))
    drain()


def in_ub(image, body, **how):
    """Put an array at UB byte 0, call `body(tensor)`, and give back what UB then holds."""
    result = image.copy()

    def kernel(data):
        tensor = load(data, image.size, room=image.size)
        body(tensor)
        store(data, tensor, image.size)

    return result, launch(kernel, result, **how)


def same_bits(first, second):
    """Equal bit for bit, except that any NaN matches any other."""
    raw = f"u{first.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = (first != first) & (second != second)
    return bool(((first.view(raw) == second.view(raw)) | both_nan).all())


def both(kernel, *arrays, **how):
    """The kernel takes `mended` last. Gives the faulty result and run, and the mended result."""
    faulty, mended = ([array.copy() for array in arrays] for _ in range(2))
    run = launch(kernel, *faulty, False, strict=False, **how)
    assert not launch(kernel, *mended, True, **how).findings
    return faulty[-1].tolist(), run, mended[-1].tolist()


def says(run, kind, *words):
    (message, *_) = (finding.message for finding in run.findings if finding.kind == kind)
    return all(word in message for word in words)


def floats(*values, dtype=np.float32):
    return np.array(values, dtype)


def full(size, value, dtype=np.float32):
    return np.full(size, value, dtype)


def queue(pipe, position, buffers, size_bytes):
    made = asc.TQue(position, 1)
    pipe.init_buffer(made, buffers, size_bytes)
    return made


def ones(size=16):
    return np.ones(size, np.float32)


@asc.jit
def increment(x, z, count):
    start = asc.get_block_idx() * count
    tile = load(x + start, count)
    asc.adds(tile, tile, 1, count)
    store(z + start, tile, count)
