"""The host side of a program: its memory on the device, its tiling calls and its launches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from npulab import library
from npulab.ascendc import bridge, calls, gm, language
from npulab.ascendc.build import Program
from npulab.ascendc.child import ARRAYS, HOST, Child, Gone
from npulab.machine.trace import Site
from npulab.runtime import Run, current_session

HBM_BYTES = 64 << 30


class ProgramError(RuntimeError):
    """A program's host code has crashed, or has misused the device."""

    def __init__(self, message: str, site: Site | None = None) -> None:
        known = site is not None and site.line
        where = f"{site.place} in {site.function}: " if site and known else ""
        quote = f"\n{site.line:>6} | {site.text}" if site and known else ""
        super().__init__(f"{where}{message}{quote}")
        self.site = site

    def _render_traceback_(self) -> list[str]:
        return [f"ProgramError: {self}"]


class Host:
    """Serves one child until it ends. A C++ call goes to its `on_` method, if it has one."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.runs: list[Run] = []
        self._decoder = calls.Decoder(lambda address, _: address)

    def run(self, arguments: Sequence[str] = (), entry: str | None = None) -> int:
        """Run `main`, or the entry of that name, and return the exit status."""
        with Child(self.program.path, arguments, entry) as self.child:
            self.bridge = bridge.Bridge(self.program, self.child)
            try:
                while True:
                    for head, *values in self.bridge.batch():
                        self._serve(head, values)
            except Gone:
                if (status := self.child.process.returncode) in (99, -13):
                    raise ProgramError("a copy reaches host memory that is not there") from None
                return status if status >= 0 else 128 - status

    def _serve(self, head: Any, values: list[Any]) -> None:
        if head == "crash":
            frames, number, address = values
            what = bridge.crash_message(number, address)
            if gm.split(address)[0] in self.bridge.allocations:
                what = "reads or writes device memory, which only aclrtMemcpy can reach from here"
            raise ProgramError(f"the host code {what}.", self.bridge.site(frames))
        line = self.bridge.lines[head]
        self._site, own = line.site, getattr(self, f"on_{line.name}", None)
        args = self._decoder.each(values)
        result = own(*args) if own else self._helper(line, args)
        if line.mode == bridge.MAKE:
            self._decoder.objects.append(result)
        self.child.answer(HOST, result if isinstance(result, Real) else 0)

    def _helper(self, line: bridge.Line, args: list[Any]) -> Any:
        """Call one of the library's host functions, and write back what it returns or fills."""
        values = [each.value if isinstance(each, calls.Ref) else each for each in args]
        try:
            owner = type(values[0]) if line.name.startswith(".") else None
            found = language.find(line.name, owner)
            results = language.result_count(found) if found else 0
            if results and isinstance(values[-1], bool):  # an option, after the results
                args, values = args[:-1], values[:-1]
            given = len(values) - results
            templates = self._decoder.each(line.templates)
            function: Callable[..., Any] = calls.prepare(line.name, templates, values[:given])
            result = function(*values[:given])
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            text = bridge.misuse(line.name, error)
            if "only inside a kernel" in text:
                text = f"{line.name.lstrip('.')} works only inside a kernel."
            raise ProgramError(language.reword(text), line.site) from None
        for ref, value in zip(args[given:], result if given < len(args) else (), strict=True):
            self.child.poke(ref.address, np.array(value).astype(ref.dtype).tobytes())
        for ref in args[:given]:
            if isinstance(ref, calls.Ref) and isinstance(ref.value, library.Struct):
                self.child.poke(ref.address, calls.packed(ref.value))
        return result

    def on_get_tiling(self, planner: library.MatmulApiTiling, tiling: calls.Ref) -> int:
        try:
            planner.get_tiling(tiling.value)
        except ValueError as error:
            print(f"GetTiling: {language.reword(str(error))}", file=sys.stderr)
            return -1
        self.child.poke(tiling.address, calls.packed(tiling.value))
        return 0

    def on_launch(self, *description: Any) -> None:
        try:
            self.runs.append(self.bridge.launch(*description))
        except ValueError as error:
            raise ProgramError(f"{error}.", self._site) from None

    def on_declare(self, *_: Any) -> None:
        """An operator's prototype, which matters only when that operator is called."""

    def on_unlaunched(self, name: str) -> None:
        raise ProgramError(f"{name} is a kernel: launch it as {name}<<<blocks, 0, stream>>>(...).")

    def on_no_entry(self, name: str) -> None:
        raise ProgramError(
            f"the program has no {name}(). Kernels alone are launched from Python: see "
            "npulab.ascendc.compile."
        )

    def on_failed(self, condition: str) -> None:
        raise ProgramError(f"an assertion fails: {condition}.", self._site)

    def on_todo(self) -> None:
        raise bridge.gap_at(self._site)

    def on_cores_of(self, kind: Any) -> int:
        return current_session().device.cores_of(kind)

    def on_bytes_of(self, memory: str) -> int:
        device = current_session().device
        outside = {"L2": device.l2_bytes, "HBM": HBM_BYTES, "FB": 2048}
        return outside.get(memory) or device.bytes_of(memory)

    def on_aclrtMalloc(self, size_bytes: int) -> int:
        if not size_bytes:
            return 0
        room = min(psutil.virtual_memory().available, HBM_BYTES // 2)
        if size_bytes > room or len(self.bridge.allocations) >= ARRAYS - 1:
            raise ProgramError(
                f"aclrtMalloc asks for {size_bytes:,} B. This machine has {room:,} B free, and "
                f"npulab holds up to {ARRAYS - 1:,} allocations at once.",
                self._site,
            )
        # The runtime rounds up to whole blocks. New memory on a chip is mostly, but not surely, 0.
        return self.bridge.allocations.add(np.zeros(-(-size_bytes // 32) * 32, np.uint8))

    def on_aclrtFree(self, pointer: int) -> int:
        number, offset = gm.split(pointer)
        return int(bool(offset) or self.bridge.allocations.pop(number, None) is None)

    def on_aclrtMemset(self, pointer: int, room: int, value: int, size_bytes: int) -> None:
        target = self._device_bytes("aclrtMemset", pointer, size_bytes, room)
        if target is None:
            self.child.poke(pointer, bytes([value & 0xFF]) * size_bytes)
        else:
            target[:] = value & 0xFF

    def on_aclrtMemcpy(self, to: int, room: int, source: int, size_bytes: int) -> None:
        target = self._device_bytes("aclrtMemcpy", to, size_bytes, room)
        data = self._device_bytes("aclrtMemcpy", source, size_bytes, size_bytes)
        if data is None:
            self.child.peek(source, data := np.empty(size_bytes, np.uint8))
        if target is None:
            self.child.poke(to, data)
        else:
            target[:] = data

    def _device_bytes(
        self, op: str, pointer: int, size_bytes: int, room: int
    ) -> NDArray[np.uint8] | None:
        """The bytes behind a pointer to the device, or None for a pointer to the host."""
        number, offset = gm.split(pointer)
        if 0 <= number < ARRAYS:
            array = self.bridge.allocations.get(number, np.zeros(0, np.uint8))
            room = min(room, array.size - offset) if offset >= 0 else 0
        if size_bytes > room:
            message = f"{op} takes {size_bytes:,} B, where there is room for {max(room, 0):,}."
            raise ProgramError(message, self._site)
        return array[offset : offset + size_bytes] if 0 <= number < ARRAYS else None
