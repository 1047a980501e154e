"""`compile`: Ascend C as kernels that launch on NumPy arrays, and as a program that runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from npulab.ascendc.host import Host, ProgramError
from npulab.ascendc.kernels import Kernel
from npulab.ascendc.operators import ADDED, Operator
from npulab.ascendc.recipe import Recipe, Source, recipe_for
from npulab.runtime import Run, current_session, simulate


class Module:
    """Compiled Ascend C. Each `__global__` function and each operator is an attribute."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.kernels: dict[str, Any] = {n: Kernel(recipe, n) for n in recipe.sources.kernels}
        for name in ADDED.findall(recipe.sources.code):
            self.kernels[name] = Operator(name, recipe, recipe)
        self.program = recipe.program

    def __getattr__(self, name: str) -> Any:
        kernels = vars(self).get("kernels", {})
        if name not in kernels:
            raise AttributeError(
                f"there is no kernel {name}; there is {', '.join(kernels) or 'none'}"
            )
        return kernels[name]

    def __repr__(self) -> str:
        return f"<Ascend C module with {', '.join(self.kernels) or 'no kernel'}>"

    def main(self, *arguments: str) -> Run:
        """Run the program's `main()` in the current folder. The Run holds all its launches."""
        outer = current_session()
        settings = {"max_records": outer.max_records, "timing_only": outer.timing_only}
        with simulate(outer.device, outer.strict, **settings) as run:  # type: ignore[arg-type]
            if status := Host(self.program).run(arguments):
                raise ProgramError(f"main() has ended with status {status}")
        return run


def compile(
    source: Source | Sequence[Source],
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[Source] = (),
    *,
    name: str | None = None,
) -> Module:
    """Build C++ text, a Path or several. `name` is what messages call a text."""
    return Module(recipe_for(source, defines, include_dirs, name))
