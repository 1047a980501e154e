"""The process that runs compiled code, and Python's end of the channel to it."""

from __future__ import annotations

import codecs
import json
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

# include/runtime.cpp has the same numbers.
GM_START, ARRAY_BITS, ARRAYS, PAGE_BYTES = 1 << 44, 36, 1024, 1 << 16
_START, _ANSWER, _POKE, _PEEK, _MAP = range(5)
HOST = -1  # the slot of the program's host side. Each running core has one of its own.
_ORDER = struct.Struct("=qq7Q")
_REPLY = struct.Struct("=qqQd40x")


class Gone(Exception):
    """The child has ended, or is stuck."""


class Child:
    def __init__(self, program: Path, arguments: Sequence[str], entry: str | None) -> None:
        """It runs `main`, or else the launch of the kernel that `entry` names."""
        self._socket, theirs = socket.socketpair()
        settings = {"NPULAB_CHANNEL": str(theirs.fileno())}
        with theirs:
            self.process = subprocess.Popen(
                [program, *arguments],
                env=os.environ | settings | ({"NPULAB_ENTRY": entry} if entry else {}),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL if entry else None,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=0 if entry else None,
            )
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._outputs = {}
        for name in ("stdout", "stderr"):
            pipe = getattr(self.process, name).fileno()
            self._outputs[pipe] = name, codecs.getincrementaldecoder("utf-8")("replace")
            self._poll.register(pipe, select.POLLIN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process, self._socket:
            self.process.kill()

    def receive(self, timeout_s: float | None = None) -> list[list[Any]]:
        """The child's next batch of calls. What it prints meanwhile is passed on."""
        while True:
            ready = dict(self._poll.poll(timeout_s and timeout_s * 1000))
            if not ready:
                raise Gone(f"has waited for {timeout_s} s without using the processor")
            if not (printing := ready.keys() & self._outputs.keys()):
                break
            for pipe in printing:
                name, decoder = self._outputs[pipe]
                if data := os.read(pipe, 1 << 16):
                    print(decoder.decode(data), end="", file=getattr(sys, name), flush=True)
                else:
                    self._poll.unregister(pipe)
        size = int.from_bytes(self._read(bytearray(8)), sys.byteorder)
        return json.loads(f"[{self._read(bytearray(size)).decode('utf-8', 'replace')}]")

    def start(self, slot: int, *core: int) -> None:
        self._send(_ORDER.pack(_START, slot, *core, 0))

    def answer(self, slot: int, value: Any) -> None:
        """Let a context go on. It reads the value as an integer or as a float, as it expects."""
        real = float(value)
        whole = int(value) % 2**64 if abs(real) <= 2**64 else 0
        self._send(_REPLY.pack(_ANSWER, slot, whole, real))

    def poke(self, address: int, data: Any, page: bool = False) -> None:
        """Write into the child's memory, or with `page` give it a page of GM."""
        self._send(_ORDER.pack(_MAP if page else _POKE, 0, address, len(data), 0, 0, 0, 0, 0))
        self._send(data)

    def peek(self, address: int, into: Any) -> None:
        self._send(_ORDER.pack(_PEEK, 0, address, len(into), 0, 0, 0, 0, 0))
        self._read(into)

    def _send(self, data: Any) -> None:
        try:
            self._socket.sendall(data)
        except ConnectionError:
            raise self._ended() from None

    def _read(self, into: Any) -> Any:
        view = memoryview(into)
        while view:
            try:
                count = self._socket.recv_into(view)
            except ConnectionError:
                count = 0
            if not count:
                raise self._ended()
            view = view[count:]
        return into

    def _ended(self) -> Gone:
        return Gone(f"has ended with status {self.process.wait()}")
