"""A process that runs a built program, and Python's end of the channel to it."""

from __future__ import annotations

import codecs
import json
import mmap
import os
import re
import signal
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from npulab.ascendc.errors import ProgramError
from npulab.runtime import current_session
from npulab.runtime.session import DEFAULT_MAX_RECORDS

# include/runtime.cpp has the same numbers and the same layout.
TELL, MAKE, ASK = range(3)
_ANSWER, _POKE, _PEEK = range(3)
WRITES, ALL, FRESH = range(3)  # the last is a read of a word that still holds UNWRITTEN
UNWRITTEN = 0x7FF5_7FA3_7FD9_7FC7
_MESSAGE = re.compile(rb"\0npulab(.*)\n")
_UNFINISHED = re.compile(rb"(\0[^\0\n]*|)\Z")  # what may be the start of one
_PARSE = json.JSONDecoder().raw_decode
_SHARED = np.dtype(
    [
        *((name, "i4") for name in ("signal", "depth", "pending_bytes", "watched_count")),
        ("sites", "i4", 256),
        ("watched", "u8", (256, 3)),
        ("pending", "u1", 1 << 13),
    ]
)
OUTPUT_BYTES = 4 << 20  # of one launch, or of a program's host side
ENDLESS_TICKS = 400  # a tick is a million branches and calls

_WILD = (
    "reaches memory that it does not own (a segmentation fault). Look for a null or stale pointer, "
    "a very large local array, or endless recursion"
)
# What the runtime or the system has ended a process for.
FAULTS = {
    "division": "divides an integer by zero",
    "index": "indexes a C array outside its bounds",
    "local": "reaches outside a local array or object, or one whose function has returned",
    "recursion": "has calls 250 deep, which looks like endless recursion",
    "return": "gets to the end of a function that has to return a value",
    "space": "reaches GM through a pointer that is not __gm__",
    "endless": "has run for long without an instruction, so this loop seems endless. Check that "
    "its counter changes, and that an unsigned one is not compared with 0",
    signal.SIGSEGV: _WILD,
    signal.SIGFPE: "overflows in a division",
    signal.SIGILL: "runs into an illegal instruction",
    signal.SIGABRT: "aborts, as it does when an exception is not caught",
}
_SYSTEMS_FAULTS = (-signal.SIGSEGV, -10, 0xC0000005, 0xC00000FD)  # where no handler could run

if sys.platform == "win32":
    from msvcrt import get_osfhandle as _handle
else:
    _handle = int


def limit(usual: int) -> int:
    """A limit on what a loop may do. It grows with `max_records`."""
    return usual * max(current_session().max_records // DEFAULT_MAX_RECORDS, 1)


def watchable(ranges: Sequence[tuple[int, int, int]]) -> Sequence[tuple[int, int, int]]:
    """These, or one range round them all if a process cannot watch so many."""
    if len(ranges) > _SHARED["watched"].shape[0]:
        return [(min(ranges)[0], max(stop for _, stop, _ in ranges), ALL)]
    return ranges


def chunks_of(pipe: Any) -> Iterator[bytes]:
    """What arrives, as soon as it does: a prompt has no line's end to wait for."""
    return iter(partial(pipe.read, 1 << 16), b"")


class Child:
    def __init__(self, program: Path, role: str, arguments: Sequence[str] = ()) -> None:
        """Its role is to be a `core`, to run `main`, or to `plan` an operator's call."""
        if not os.access(program, os.X_OK):
            raise ProgramError("this build has left the cache, or cannot run there: compile again.")
        while (spare := os.open(os.devnull, os.O_RDWR)) < 3:  # or a pipe would take that number
            os.set_inheritable(spare, True)
        os.close(spare)
        file, self._path = tempfile.mkstemp(prefix="npulab-")
        with open(file, "r+b") as opened:
            opened.truncate(_SHARED.itemsize)
            self._map = mmap.mmap(file, _SHARED.itemsize)
        (commands, sent), (peeked, peeks) = os.pipe(), os.pipe()
        self._commands, self._peeks = os.fdopen(sent, "wb"), os.fdopen(peeked, "rb")
        settings = {"NPULAB_SHARED": self._path, "NPULAB_ROLE": role}
        with open(commands, "rb"), open(peeks, "wb"):  # its ends, which only it keeps
            for name, end in {"NPULAB_COMMANDS": commands, "NPULAB_PEEKS": peeks}.items():
                os.set_inheritable(end, True)
                settings[name] = str(_handle(end))
            self.process: Any = subprocess.Popen(
                [program, *arguments],
                bufsize=0,
                close_fds=False,
                env=os.environ | settings,
                stdin=None if role == "main" else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if role == "core" else subprocess.PIPE,
            )
        self.messages = self._messages()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._map.closed:
            with suppress(OSError), self._commands, self._peeks, self.process:
                self.process.kill()
            self._map.close()
            os.unlink(self._path)

    def _shared(self) -> Any:
        return np.frombuffer(self._map[:], _SHARED)[0]

    def frames(self) -> str:
        """The places that it is at, or was at when it ended."""
        shared = self._shared()
        return " ".join(map(str, shared["sites"][shared["depth"] : 0 : -1][:24]))

    def fault(self) -> str:
        """What has ended it, unless it ended by itself."""
        status = self.process.wait()
        if status in _SYSTEMS_FAULTS:
            return _WILD
        stopped = f"is stopped by signal {-status}" if status < 0 else ""
        return FAULTS.get(self._shared()["signal"], stopped)

    def _messages(self) -> Iterator[list[Any]]:
        """Each call that it makes. What it prints comes as a call too."""
        decode, rest = codecs.getincrementaldecoder("utf-8")("replace").decode, b""
        for chunk in self._chunks():
            *parts, last = _MESSAGE.split(rest + chunk)
            last, rest = _UNFINISHED.split(last, 1)[:2]
            for index, part in enumerate([*parts, last]):
                if index % 2:
                    yield _PARSE(part.decode("utf-8", "replace"))[0]
                elif part:
                    yield [None, 0, TELL, "output", decode(part)]

    def _chunks(self) -> Iterator[bytes]:
        yield from chunks_of(self.process.stdout)
        self.process.wait()
        shared = self._shared()
        yield shared["pending"][: shared["pending_bytes"]].tobytes()

    def answer(self, value: Any, more: bytes = b"") -> None:
        """Let it go on. It reads the value as an integer or as a float, as it expects."""
        real = float(value)
        whole = int(value) % 2**64 if abs(real) <= 2**64 else 0
        self._send(struct.pack("=qQd", _ANSWER, whole, real) + more)

    def poke(self, address: int, data: Any) -> None:
        self._send(struct.pack("=qQQ", _POKE, address, len(data)))
        self._send(data)

    def peek(self, address: int, size_bytes: int) -> bytes:
        """Bytes of its memory: fewer, if that is not there."""
        self._send(struct.pack("=qQQ", _PEEK, address, size_bytes))
        return self._peeks.read(size_bytes)

    def watch(self, ranges: Sequence[tuple[int, int, int]]) -> None:
        """Have it report what the host does in each (start, stop): `WRITES`, `ALL` or `FRESH`."""
        shared = np.frombuffer(self._map, _SHARED)[0]
        ranges = watchable(ranges)
        shared["watched"][: len(ranges)] = np.reshape(ranges, (-1, 3))
        shared["watched_count"] = len(ranges)

    def _send(self, data: Any) -> None:
        with suppress(OSError):  # it has ended, which the next read will show
            self._commands.write(data)
            self._commands.flush()
