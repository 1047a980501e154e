"""`compile`: Ascend C as kernels that launch on NumPy arrays, and as a program that runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from npulab.ascendc.building.programs import Project
from npulab.ascendc.errors import ProgramError
from npulab.ascendc.host import operators, variants
from npulab.ascendc.host.acl import Main
from npulab.ascendc.kernels import Kernel
from npulab.runtime import Run, current_session, simulate

Source = str | PathLike[str]


class Module:
    """Compiled Ascend C. Each `__global__` function and each operator is an attribute."""

    def __init__(self, project: Project) -> None:
        built = variants.with_stand_ins(project)
        self.program = built.build()
        found = (name for unit in built.units for name in unit.kernel_names())
        self.kernels: dict[str, Any] = {name: Kernel(built, self.program, name) for name in found}
        for name in (each for unit in built.units for each in unit.noted("operator")):
            self.kernels[name] = operators.Operator(name, self.program, project)

    def __getattr__(self, name: str) -> Any:
        kernels = vars(self).get("kernels", {})
        if name not in kernels:
            raise AttributeError(
                f"there is no kernel {name}; there is {', '.join(kernels) or 'none'}"
            )
        return kernels[name]

    def __repr__(self) -> str:
        return f"<Ascend C module with {', '.join(self.kernels) or 'no kernel'}>"

    def main(self, *arguments: object) -> Run:
        """Run the program's `main()` in the current folder. The Run holds all its launches."""
        outer = current_session()
        settings = {"max_records": outer.max_records, "timing_only": outer.timing_only}
        with simulate(outer.device, outer.strict, **settings) as run:  # type: ignore[arg-type]
            if status := Main(self.program).run([str(each) for each in arguments]):
                raise ProgramError(f"main() has ended with status {status}")
        return run


def compile(
    source: Source | Sequence[Source],
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[Source] = (),
    *,
    auto_sync: bool = True,
    name: str | None = None,
) -> Module:
    """Build C++ text, a Path or several. `name` is what messages call a text.

    With `auto_sync=False` the compiler adds no barriers between vector instructions, and no flags
    to and from the scalar unit.
    """
    return Module(Project.of(source, defines, include_dirs, auto_sync, name))
