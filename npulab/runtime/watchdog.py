"""Stopping a kernel that loops without issuing anything, so that no limit on records can."""

from __future__ import annotations

import _thread
import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

POLL_S = 0.25
SPIN_S = 3.0  # of processor time, so that a pause in a debugger does not count


class Spinning(BaseException):
    """Raised inside a kernel that has made no progress for too long."""


@contextmanager
def watching(progress: Callable[[], tuple[int, int]], limit_s: float) -> Iterator[None]:
    """`progress` gives the thread that runs the kernel, and a count that has to keep growing."""
    running = _thread.allocate_lock()

    def watch() -> None:
        last, spun_s, before_s = None, 0.0, time.process_time()
        while not running.acquire(timeout=POLL_S):
            now, used_s = progress(), time.process_time() - before_s
            before_s += used_s
            if now != last:
                last, spun_s = now, 0
            elif used_s > POLL_S / 20:
                spun_s += used_s
            if spun_s > limit_s:
                spun_s = 0
                interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc  # Python has no other way
                interrupt(ctypes.c_ulong(now[0]), ctypes.py_object(Spinning))

    with running:
        _thread.start_new_thread(watch, ())  # Thread.start would make every launch wait for it
        yield
