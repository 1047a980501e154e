"""`@asc.jit`, and launching a kernel with `kernel[cores](...)`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType
from typing import Any, overload

from npulab import ops
from npulab.asc import arguments, kernel_types, loops, unsupported
from npulab.library.structs import Struct
from npulab.machine.memory import Argument
from npulab.ops import GlobalAddress
from npulab.runtime import Core, Run, launch
from npulab.runtime.core import active
from npulab.runtime.launcher import checked_blocks
from npulab.runtime.sites import learner_frame, one_line, site_of, without_our_frames

_NAMES = {*vars(ops), "KernelType"}
_CALL_OR_ENUM = re.compile(r"(?<![\w.])\w+(?=\((?!s\))|\.[A-Z])")
_MODES = {"matmul_cube_only", "insert_sync", "auto_sync"}
_OPTIONS = {"kernel_type", *_MODES}
# These steer pyasc's compiler, and change nothing here.
COMPILER_OPTIONS = {
    "always_compile", "auto_sync_log", "bisheng_options", "capture_exceptions",
    "debug", "ir_multithreading", "opt_level", "print_ir_before_all", "run_passes", "strip_loc",
    "verify_sync",
}  # fmt: skip


class Kernel:
    """A function that runs on the chip. Launch it from the host, or call it from another kernel."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"asc.jit takes a function, not {type(function).__name__}")
        if unknown := sorted(set(options) - _OPTIONS - COMPILER_OPTIONS):
            known = ", ".join(sorted(_OPTIONS))
            raise TypeError(f"asc.jit has no option {unknown[0]!r}; it has {known}")
        functools.update_wrapper(self, function)
        self.options = options
        self._body = loops.as_kernel(function)
        self._signature = inspect.signature(function)
        self._annotations = {n: str(p.annotation) for n, p in self._signature.parameters.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.core is None:
            name = self._body.__name__
            error = TypeError(
                f"{name} is an asc.jit function, which runs only inside a kernel. If it is the "
                f"kernel, a launch needs a number of cores: {name}[8](...). If it is a helper, "
                "compute the value in plain Python on the host."
            )
            raise one_line(error)
        return self._body(*args, **kwargs)

    def __get__(self, instance: object, owner: type) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __getitem__(self, config: Any) -> Callable[..., Run]:
        """`kernel[cores]`, or pyasc's `kernel[cores, stream]`."""
        blocks = config[0] if isinstance(config, tuple) and len(config) in (1, 2) else config
        return functools.partial(self._launch, checked_blocks(blocks))

    def __repr__(self) -> str:
        return f"<kernel {self._body.__name__}({', '.join(self._annotations)})>"

    @without_our_frames
    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Run:
        name = self._body.__name__
        launch_options = (set(kwargs) - set(self._annotations)) & (_OPTIONS | COMPILER_OPTIONS)
        options = self.options | {option: kwargs.pop(option) for option in launch_options}
        try:
            call = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}({', '.join(self._annotations)}): {error}") from None
        call.apply_defaults()
        plain, arrays, complaints = arguments.split(call.arguments, self._annotations)
        on_host = site_of(learner_frame())._replace(text="") if complaints else None

        def on_core(core: Core, placed: Mapping[str, Argument]) -> None:
            while on_host and complaints:
                core.chip.report("parameter", complaints.pop(0), None, on_host)
            call.arguments.update({key: _own_copy(value) for key, value in plain.items()})
            call.arguments.update({key: GlobalAddress.of(each) for key, each in placed.items()})
            try:
                self._body(*call.args, **call.kwargs)
            except AttributeError as error:
                unsupported.reword(error)
                raise
            except TypeError as error:
                unsupported.reword_call(error)
                raise

        kind = kernel_types.choose(options, [self._body, *filter(callable, plain.values())])
        modes: dict[str, Any] = {mode: bool(options[mode]) for mode in _MODES & set(options)}
        return launch(name, kind, blocks, arrays, on_core, wording=_as_typed, **modes)


def _as_typed(message: str) -> str:
    """Put `asc.` before the calls and constants that a finding suggests."""
    return _CALL_OR_ENUM.sub(lambda word: "asc." * (word[0] in _NAMES) + word[0], message)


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
