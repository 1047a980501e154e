"""`@asc.jit`, and launching a kernel with `kernel[cores](...)`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from numbers import Integral
from types import FunctionType, MethodType
from typing import Any, overload

from npulab.asc import arguments, rewrite, unsupported
from npulab.asc.enums import KernelType
from npulab.asc.structs import Struct
from npulab.machine.chip import Chip
from npulab.machine.core import Core, active
from npulab.machine.run import Run
from npulab.machine.session import current_session
from npulab.machine.trace import CoreKind

MAX_BLOCKS = 65535
_CORES: dict[KernelType, tuple[CoreKind, ...]] = {
    KernelType.MIX_AIC_1_2: ("cube", "vector", "vector"),
    KernelType.MIX_AIC_1_1: ("cube", "vector"),
    KernelType.AIC_ONLY: ("cube",),
    KernelType.MIX_AIC_1_0: ("cube",),
    KernelType.MIX_AIC_HARD_SYNC: ("cube",),
}
_CUBE_NAMES = {"mmad", "load_data", "fixpipe", "A1", "B1"}
_OPTIONS = {"kernel_type", "matmul_cube_only", "insert_sync"}
# These steer pyasc's compiler, and change nothing here.
_COMPILER_OPTIONS = {
    "always_compile", "auto_sync", "auto_sync_log", "bisheng_options", "capture_exceptions",
    "debug", "ir_multithreading", "opt_level", "print_ir_before_all", "run_passes", "strip_loc",
    "verify_sync",
}  # fmt: skip


class Kernel:
    """A function that runs on the chip. Launch it from the host, or call it from another kernel."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"asc.jit takes a function, not {type(function).__name__}")
        if unknown := sorted(set(options) - _OPTIONS - _COMPILER_OPTIONS):
            raise TypeError(
                f"asc.jit has no option {unknown[0]!r}; it has {', '.join(sorted(_OPTIONS))}"
            )
        functools.update_wrapper(self, function)
        self.options = options
        self._body = rewrite.as_kernel(function)
        self._signature = inspect.signature(function)
        self._annotations = {n: str(p.annotation) for n, p in self._signature.parameters.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.core is None:
            name = self._body.__name__
            raise TypeError(
                f"{name} is an asc.jit function, which runs only inside a kernel. If it is the "
                f"kernel, a launch needs a number of cores: {name}[8](...). If it is a helper, "
                "compute the value in plain Python on the host."
            )
        return self._body(*args, **kwargs)

    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __getitem__(self, config: Any) -> Callable[..., Run]:
        """`kernel[cores]`, or pyasc's `kernel[cores, stream]`."""
        blocks = config[0] if isinstance(config, tuple) and len(config) in (1, 2) else config
        if isinstance(blocks, bool) or not isinstance(blocks, Integral):
            raise TypeError(f"the number of cores must be an int, not {blocks!r}")
        if not 1 <= int(blocks) <= MAX_BLOCKS:
            raise ValueError(f"the number of cores must be from 1 to {MAX_BLOCKS:,}, not {blocks}")
        return functools.partial(self._launch, int(blocks))

    def __repr__(self) -> str:
        return f"<kernel {self._body.__name__}({', '.join(self._annotations)})>"

    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        name = self._body.__name__
        if active.core is not None:
            raise RuntimeError(f"a kernel cannot launch another: call {name}(...) without [cores]")
        launch_options = (set(kwargs) - set(self._annotations)) & (_OPTIONS | _COMPILER_OPTIONS)
        options = self.options | {option: kwargs.pop(option) for option in launch_options}
        try:
            call = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}({', '.join(self._annotations)}): {error}") from None
        call.apply_defaults()
        session = current_session()
        callees = [each for each in call.arguments.values() if callable(each)]
        chip = Chip(name, session, self._core_kinds(options, callees), blocks)
        if chip.mixed and blocks > chip.resident_blocks:
            raise ValueError(
                f"a mixed launch has at most {chip.resident_blocks} blocks on this chip, not "
                f"{blocks}"
            )
        call.arguments.update(arguments.bind(chip, call.arguments, self._annotations))
        args, kwargs = call.args, call.kwargs

        def on_core(core: Core) -> None:
            core.insert_sync = bool(options.get("insert_sync"))
            core.matmul_cube_only = bool(options.get("matmul_cube_only"))
            keywords = {key: _own_copy(value) for key, value in kwargs.items()}
            try:
                self._body(*map(_own_copy, args), **keywords)
            except AttributeError as error:
                unsupported.reword(error)
                raise

        run = chip.run(on_core)
        session.add(run)
        return run

    def _core_kinds(self, options: dict[str, Any], callees: list[Any]) -> tuple[CoreKind, ...]:
        """The cores of one block: as `kernel_type` says, or else as the kernel's text needs."""
        if options.get("kernel_type") is not None:
            return _CORES.get(KernelType(options["kernel_type"]), ("vector",))
        names = rewrite.names_used([self._body, *callees])
        if "Matmul" in names:
            mixed = not options.get("matmul_cube_only")
        else:
            cube = not names.isdisjoint(_CUBE_NAMES)
            # A guard round vector work needs no cube core, unless there is work for one.
            guarded = "ascend_is_aiv" in names and (cube or "cross_core_set_flag" in names)
            mixed = guarded or "ascend_is_aic" in names
            if not mixed and not cube:
                return ("vector",)
        return _CORES[KernelType.MIX_AIC_1_2 if mixed else KernelType.AIC_ONLY]


def _own_copy(value: Any) -> Any:
    return value.create_local() if isinstance(value, Struct) else value


@overload
def jit(function: Callable[..., Any], /) -> Kernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark a function as a kernel, or as a part of one."""
    if function is None:
        return lambda function: Kernel(function, options)
    return Kernel(function, options)
