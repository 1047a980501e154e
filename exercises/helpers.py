"""The helpers that the lessons teach, for later lessons and exercises to import.

Every folder of notebooks has this same file. Keep your own code in your notebook: that is what
you hand in. (For the course's authors, the source is solutions/helpers.py.)
"""

from npulab import asc

# Lesson 01: arrays in GM, and whole tiles through a queue.

Address = asc.GlobalAddress


@asc.jit
def in_gm(address: Address, count: int | None = None):
    """The array at this address, as a tensor to copy from or to."""
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address, count)
    return tensor


@asc.jit
def copy_in(queue: asc.TQue, source: asc.GlobalTensor, tile: int):
    """Loads `tile` elements into a free buffer, and passes it on."""
    values = queue.alloc_tensor(source.dtype)
    asc.data_copy(values, source, tile)
    queue.enque(values)


@asc.jit
def copy_out(queue: asc.TQue, target: asc.GlobalTensor, tile: int):
    """Stores `tile` elements from the next full buffer, and gives it back."""
    values = queue.deque(target.dtype)
    asc.data_copy(target, values, tile)
    queue.free_tensor(values)


# Lesson 03: tiles of any length. `bursts` is a DataCopyExtParams.


@asc.jit
def at_most(value: int, limit: int):
    """The smaller of two integers, as pyasc has no `min` for them."""
    if value > limit:
        value = limit
    return value


@asc.jit
def copy_in_pad(queue: asc.TQue, source: asc.GlobalTensor, bursts):
    """As `copy_in`, but reads exactly the bytes of the bursts."""
    values = queue.alloc_tensor(source.dtype)
    asc.data_copy_pad(values, source, bursts, asc.DataCopyPadExtParams(source.dtype))
    queue.enque(values)


@asc.jit
def copy_out_pad(queue: asc.TQue, target: asc.GlobalTensor, bursts):
    """As `copy_out`, but writes exactly the bytes of the bursts."""
    values = queue.deque(target.dtype)
    asc.data_copy_pad(target, values, bursts)
    queue.free_tensor(values)


# Lesson 16: rows of 16-bit values that are computed in fp32.


@asc.jit
def new_queue(pipe: asc.TPipe, position: asc.ConstExpr, size_bytes: int):
    queue = asc.TQue(position, 1)
    pipe.init_buffer(queue, 2, size_bytes)
    return queue


@asc.jit
def new_floats(pipe: asc.TPipe, count: int):
    room = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(room, count * 4)
    return room.get(asc.float32)


@asc.jit
def load_wide(wide: asc.LocalTensor, queue: asc.TQue, source: asc.GlobalTensor, count: int):
    """Loads 16-bit values, and widens them to fp32."""
    copy_in(queue, source, count)
    narrow = queue.deque(source.dtype)
    asc.cast(wide, narrow, asc.RoundMode.CAST_NONE, count)
    queue.free_tensor(narrow)


@asc.jit
def store_narrow(target: asc.GlobalTensor, queue: asc.TQue, wide: asc.LocalTensor, count: int):
    """Rounds to the target's type, and stores."""
    narrow = queue.alloc_tensor(target.dtype)
    asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, count)
    queue.enque(narrow)
    copy_out(queue, target, count)
