"""Serving a program's host side: what it prints, the platform, and the library's tiling calls."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Sequence
from threading import Thread
from typing import Any, NoReturn, TextIO

from npulab import library
from npulab.ascendc.building.programs import NOWHERE, Program
from npulab.ascendc.errors import OperatorError, ProgramError
from npulab.ascendc.language import names
from npulab.ascendc.running import calls, child, launches
from npulab.runtime import current_session

HBM_BYTES = 64 << 30
_MEMORIES = ("L0A", "L0B", "L0C", "L1", "L2", "UB", "HBM", "FB", "BT")  # as host.h numbers them


class Host(calls.Caller):
    """Runs the program in one of its roles. A call goes to its `on_` method, if it has one."""

    role = "main"

    def __init__(self, program: Program) -> None:
        self.program, self.site = program, NOWHERE
        self._output_left = child.limit(child.OUTPUT_BYTES)

    def run(self, arguments: Sequence[str] = ()) -> int:
        """The exit status."""
        with child.Child(self.program.path, self.role, arguments) as process:
            super().__init__(process)
            (errors := Thread(target=self._show_errors, daemon=True)).start()
            try:
                for frames, _, mode, what, *values in process.messages:
                    self._serve(frames, mode, what, values)
                errors.join()
            except KeyboardInterrupt as interrupt:
                launches.note_line(interrupt, self.program, process)
                raise
            finally:
                process.process.kill()
                errors.join(1)  # a process that it has started may hold the pipe open
            self.site = self.program.where(process.frames())[0]
            if self._output_left < 0:
                self.fail("the host code prints without end. If it does end, raise max_records.")
            if fault := process.fault():
                self.fail(f"the host code {fault}.")
            return process.process.returncode

    def _serve(self, frames: str | None, mode: int, what: str, values: list[Any]) -> None:
        if frames is None:
            return self._show(values[0], sys.stdout)
        self.site = self.program.where(frames)[0]
        try:
            result = self.call(what, values)
        except (ProgramError, OperatorError, NotImplementedError):
            raise
        except (TypeError, ValueError, AttributeError, RuntimeError) as error:
            text = calls.explained(what, error).partition(": launch one")[0]
            self.fail(self.program.reword(text))
        if mode == child.MAKE:
            self.objects.append(result)
        self.hand_back(result)

    def _show_errors(self) -> None:
        for text in codecs.iterdecode(
            child.chunks_of(self.child.process.stderr), "utf-8", "replace"
        ):
            self._show(text, sys.stderr)

    def _show(self, text: str, file: TextIO) -> None:
        self._output_left -= len(text) + 16 * text.count("\n")
        if self._output_left < 0:
            return self.child.process.kill()
        print(text, end="", file=file, flush=True)

    def fail(self, message: str) -> NoReturn:
        raise ProgramError(message, self.site) from None

    def on_pointer(self, address: int) -> int:
        return address

    def on_local(self, *_: Any) -> None:
        self.fail("a tensor works only inside a kernel.")

    on_global = on_declared = on_local

    def on_tick(self) -> None:
        """A `main` may compute for as long as it likes."""

    def on_fault(self, kind: str) -> None:
        self.fail(f"the host code {child.FAULTS[kind]}.")

    def on_failed(self, condition: str) -> None:
        self.fail(f"an assertion fails: {condition}.")

    def on_todo(self) -> None:
        raise calls.gap_at(self.site)

    def on_declare(self, *_: Any) -> None:
        """An operator's prototype, which matters only when that operator is called."""

    on_field = on_chip = on_depends = on_declare

    def on_absent(self, name: str) -> None:
        self.fail(f"the host code calls {name}, which none of the files for Atlas A2 defines.")

    def on_log(self, macro: str, *values: Any) -> None:
        self._show(f"{macro}: {', '.join(map(str, values))}\n", sys.stderr)

    def on_describe(self, address: int, table: str, key: Any) -> None:
        tables: dict[str, dict[Any, str]] = {
            "DT": {n: f"DT_{name}" for name, n in reversed(names.DTYPES.items())},
            "FORMAT": {n: name for name, n in names.FORMATS.items()},
            "platform": {"Short_SoC_version": "Ascend910B", "NpuArch": "2201"},
            "config": {0: f"config {address}"},
        }
        self.child.poke(address, tables[table].get(key, "").encode())

    def on_size_of(self, number: int) -> int:
        """As the vendor has it: 1000 more than its bits if it is under a byte, or -1 if unknown."""
        name = names.DTYPE_NAMES.get(number, "").replace("bool", "8")
        bits = int([*re.findall(r"\d+", name), -8][0])
        return bits // 8 if bits % 8 == 0 else 1000 + bits

    def on_cores_of(self, kind: Any) -> int:
        return current_session().device.cores_of(kind)

    def on_bytes_of(self, number: int) -> int:
        device, memory = current_session().device, _MEMORIES[number]
        outside = {"L2": device.l2_bytes, "HBM": HBM_BYTES, "FB": 2048}
        return outside.get(memory) or device.bytes_of(memory)

    def on_get_tiling(self, planner: library.MatmulApiTiling, tiling: library.TCubeTiling) -> int:
        try:
            return planner.get_tiling(tiling)
        except ValueError as error:
            print(f"GetTiling: {self.program.reword(str(error))}", file=sys.stderr)
            return -1
