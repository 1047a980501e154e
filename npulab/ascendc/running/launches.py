"""A launch: each core's calls are replayed on the simulator, on the C++ line that made them.

A core runs in a process, which goes on until it needs an answer. The next core takes the same
process, unless this one still waits for others in the middle of its kernel.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np

from npulab import ops, runtime
from npulab.ascendc.building import entries
from npulab.ascendc.building.programs import NOWHERE, Program
from npulab.ascendc.language import names
from npulab.ascendc.running import calls, child, pointers
from npulab.ascendc.running.child import ASK, MAKE, Child
from npulab.machine.memory import Argument
from npulab.machine.trace import Site
from npulab.ops.memory.placement import Declared
from npulab.runtime import Core, KernelType, Run
from npulab.runtime.turns import Halt

SYSTEM_WORKSPACE_BYTES = 16 << 20


class Launch:
    """`data` has the bytes of each of the kernel's parameters."""

    def __init__(
        self, program: Program, number: int, arrays: pointers.Allocations, data: Sequence[bytes]
    ) -> None:
        self.program, self.number, self.arrays, self.data = program, number, arrays, data
        self.kernel = program.kernels[number]
        self.output_left = child.limit(child.OUTPUT_BYTES)
        self.most_ticks = child.limit(child.ENDLESS_TICKS)
        self.workspace = self.key = 0
        self.polled: dict[Site, ops.GlobalAddress] = {}  # workspaces that have to start as zeros
        self.labels: dict[int, str] = {}
        for parameter, value in zip(self.kernel["parameters"], data, strict=True):
            array = pointers.split(int.from_bytes(value[:8], "little"))[0]
            if parameter["dtype"] == "pointer" and array in arrays and parameter["parameter"]:
                self.labels.setdefault(array, parameter["parameter"])
        self.labels |= {n: f"allocation {n}" for n in arrays if n not in self.labels}
        self._idle: dict[Program, list[Child]] = {program: [], program.for_cube: []}
        self._running: tuple[Program, Child] | None = None

    def run(self, blocks: int) -> Run:
        kernel, program = self.kernel, self.program
        with ExitStack() as self._stack:
            if kernel["has_workspace"]:
                self.workspace = self.arrays.add(np.zeros(SYSTEM_WORKSPACE_BYTES, np.uint8))
                self.labels[number := pointers.split(self.workspace)[0]] = "the system workspace"
                self._stack.callback(self.arrays.pop, number)
            try:
                run = runtime.launch(
                    kernel["name"],
                    KernelType[kernel["cores"]],
                    blocks,
                    {label: self.arrays[number] for number, label in self.labels.items()},
                    self._on_core,  # type: ignore[arg-type]
                    auto_sync=program.auto_sync,
                    matmul_cube_only=kernel["cube_only"],
                    wording=program.reword,
                )
            except KeyboardInterrupt as interrupt:
                if self._running:
                    note_line(interrupt, *self._running)
                raise
        return run

    def _on_core(self, core: Core, placed: dict[str, Argument]) -> None:
        program = self.program.for_cube if core.kind == "cube" else self.program
        idle, core.trace.wording = self._idle[program], names.reword
        process = idle.pop() if idle else self._stack.enter_context(Child(program.path, "core"))
        self._running, core.chip.launch.compiled = (program, process), True
        per_block = core.chip.kinds.count(core.kind)
        where = (core.block, core.chip.blocks, core.block % per_block, per_block)
        state = struct.pack("=9Q", 1, *where, core.kind == "cube", self.workspace, self.key, 0)
        process.answer(entries.FIRST_KERNEL + self.number, b"".join([state, *self.data]))
        arguments = {number: placed[label] for number, label in self.labels.items()}
        replay = _Replay(self, core, process, pointers.Pointers(core, arguments))
        try:
            replay.run(program)
        except Halt:
            process.close()
            raise
        finally:
            vars(replay).clear()  # it holds its own methods, which would keep the arrays alive
        idle.append(process)


def note_line(interrupt: KeyboardInterrupt, program: Program, process: Child) -> None:
    if (site := program.where(process.frames())[0]).line:
        interrupt.add_note(f"{site.place}: {site.text}")


class _Replay(calls.Caller):
    def __init__(
        self, launch: Launch, core: Core, process: Child, memory: pointers.Pointers
    ) -> None:
        super().__init__(process)
        self.launch, self.core, self.memory = launch, core, memory
        self.ticks = 0

    def run(self, program: Program) -> None:
        core, where, number = self.core, program.where, self.launch.number
        core.pinned_site, calls_left = NOWHERE, 2 * core.max_records + 1000
        for frames, operations, mode, what, *values in self.child.messages:
            core.scalar_ops += operations
            if what == "end":
                return
            core.pinned_site, self.subject = where(frames or "")
            self.ticks = self.ticks + 1 if what == "tick" else 0
            if (calls_left := calls_left - 1) < 0:
                core.give_up("the kernel makes calls without end.", core.site())
            try:
                result = self.call(what, values)
            except (TypeError, ValueError, AttributeError) as error:
                core.fail("parameter", calls.explained(what, error))
            if "gmWorkspace" in what:
                self.launch.polled[core.site()] = self.last_global.get_phy_addr()
            if mode == MAKE:
                self.objects.append(result)
            elif mode == ASK:
                is_gm = isinstance(result, ops.GlobalTensor)
                self.hand_back(self.memory.to_gm(result.get_phy_addr()) if is_gm else result)
        core.pinned_site = where(self.child.frames() or str(program.kernels[number]["place"]))[0]
        self._crash(f"the kernel {self.child.fault() or 'has ended its process'}.")

    def _crash(self, message: str) -> NoReturn:
        self.core.abort("crash", message, self.core.site())

    # Arguments

    def on_pointer(self, pointer: int) -> ops.GlobalAddress | None:
        return self.memory.in_gm(pointer, ops.uint8) if pointer else None

    def on_local(self, number: int, offset_bytes: int, dtype: str) -> ops.LocalTensor:
        tensor = self.objects[number] if number < len(self.objects) else None
        if not isinstance(tensor, ops.LocalTensor):
            raise calls.Refused(
                "a LocalTensor is used before it has a buffer. Take one from AllocTensor, DeQue, "
                "a TBuf's Get or a LocalMemAllocator."
            )
        if not offset_bytes and tensor.dtype.name == dtype:
            return tensor
        start = tensor.reinterpret_cast(ops.uint8)[offset_bytes]
        return start.reinterpret_cast(calls.dtype_of(dtype))

    def on_global(self, pointer: int, dtype: str, bypass: int, size: int) -> ops.GlobalTensor:
        tensor = self.last_global = ops.GlobalTensor()
        tensor.set_global_buffer(self.memory.in_gm(pointer, calls.dtype_of(dtype)), size)
        if bypass:
            tensor.set_l2_cache_hint(ops.CacheMode.CACHE_MODE_DISABLE, ops.CacheRwMode(bypass))
        return tensor

    # Plain pointers

    def on_address_of(self, tensor: ops.LocalTensor) -> int:
        self.memory.local[tensor.address] = tensor
        return tensor.address

    def on_at_pointer(self, pointer: int) -> ops.LocalTensor:
        return self.memory.element(2, pointer, 1)

    def on_load(self, space: int, pointer: int, size_bytes: int) -> Any:
        return self.memory.element(space, pointer, size_bytes).get_value(0)

    def on_store(self, space: int, pointer: int, size_bytes: int, bits: int) -> None:
        self.memory.element(space, pointer, size_bytes).set_value(0, bits)

    # Buffers, under the names that the program gives them

    def on_init_buffer(self, pipe: ops.TPipe, owner: Any, *sizes: int) -> None:
        owner.name = self.subject or owner.name
        pipe.init_buffer(owner, *sizes)

    def on_declared(self, *description: Any) -> ops.LocalTensor:
        self.core.state[Declared].next_name = self.subject
        return ops.LocalTensor(*description)

    # The rest

    def on_tiling_data(self, pointer: int, size_bytes: int) -> None:
        address = self.memory.in_gm(pointer, ops.uint8)
        if size_bytes > (written := address.argument.stop - address.address):
            self.core.fail(
                "out-of-bounds",
                f"the kernel reads {size_bytes:,} B of tiling data, and the host has given "
                f"{written:,} B. Both need the same struct, and the host has to set its size.",
            )

    def on_cut(self, value: int, bits: int, is_signed: bool) -> None:
        name = self.subject.rstrip("0123456789")
        low = -(1 << bits - 1) if is_signed else 0
        self.core.report(
            "parameter",
            f"{name} is given {value:,}, but it holds {low:,} to {low + (1 << bits) - 1:,}, so the "
            f"chip sees {(value - low) % (1 << bits) + low:,}. Split the work over several "
            "instructions, or take a form with wider fields.",
        )

    def _printing(self, size_bytes: int, show: Callable[[], None]) -> None:
        self.launch.output_left -= size_bytes
        if self.launch.output_left < 0:
            self.core.give_up("the kernel prints without end.", self.core.site())
        show()

    def on_print(self, form: str, *values: Any) -> None:
        self._printing(len(form) + 16 * (len(values) + 1), lambda: ops.printf(form, *values))

    def on_DumpTensor(self, tensor: Any, label: int, count: int, *shape: Any) -> None:
        self._printing(100 + 8 * count, lambda: ops.dump_tensor(tensor, label, count, *shape))

    def on_dump_at(self, pointer: int, dtype: str, label: int, count: int) -> None:
        if pointer >= pointers.GM_START:
            return self.on_DumpTensor(self.on_global(pointer, dtype, 0, 0), label, count)
        if not (tensor := self.memory.local.get(pointer % 2**32)):
            raise calls.Refused("npulab dumps a local pointer only as GetPhyAddr gave it.")
        self.on_DumpTensor(tensor.reinterpret_cast(calls.dtype_of(dtype)), label, count)

    def on_output(self, text: str) -> None:
        self._printing(len(text), lambda: print(text, end=""))

    def on_tick(self) -> None:
        if self.ticks > self.launch.most_ticks:
            self.on_fault("endless")

    def on_fault(self, kind: str) -> None:
        self._crash(f"the kernel {child.FAULTS[kind]}.")

    def on_failed(self, condition: str) -> None:
        self._crash(f"an assertion fails: {condition}.")

    def on_todo(self) -> None:
        raise calls.gap_at(self.core.site())
