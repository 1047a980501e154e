"""Does pyasc's C++ for each solution kernel give the same bytes here as the Python kernel?

    python benchmarks/ascendc/twins.py [SOLUTION.ipynb ...]

pyasc is a translator that shares nothing with our C++ front end, so it checks that front end.
"""

from __future__ import annotations

import inspect
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import npulab
from npulab import ascendc
from npulab.runtime import current_session
from npulab.tools.translate import command, modules

Launch = tuple[modules.Module, int, list[Any], list[Any]]  # its arguments, before and after


def launches_of(notebook: Path) -> list[Launch]:
    """The last launch of each variant of each kernel, as large cases come last."""
    found: dict[str, Launch] = {}

    def note(launch: Any, kernel: Any, blocks: int, args: Any, kwargs: Any) -> npulab.Run:
        call = inspect.signature(kernel.__wrapped__).bind(*args, **kwargs)
        call.apply_defaults()
        in_gm = current_session().to_device or (lambda value: value)
        values = [
            in_gm(value)
            for name, value in call.arguments.items()
            if "ConstExpr" not in str(call.signature.parameters[name].annotation)
        ]
        before = [copied(value) for value in values]
        run = launch(kernel, blocks, *args, **kwargs)
        module = modules.Module(kernel, args, kwargs)
        after = [
            None if name == "workspace" else copied(value)
            for name, value in zip(run_time_names(call), values, strict=True)
        ]
        found[module.variant] = module, blocks, before, after
        return run

    modules.run_watched(notebook, note)
    return list(found.values())


def run_time_names(call: inspect.BoundArguments) -> list[str]:
    parameters = call.signature.parameters.values()
    return [each.name for each in parameters if "ConstExpr" not in str(each.annotation)]


def copied(value: Any) -> Any:
    return np.array(value) if isinstance(value, np.ndarray) else value


def difference(source: Path, launch: Launch) -> str:
    module, blocks, before, after = launch
    try:
        kernel = ascendc.compile(source).kernels[module.name]
        kernel[blocks](*before, np.zeros(1, np.uint64))  # pyasc adds an address for flags
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    pairs = zip(before, after, strict=True)
    same = all(a.tobytes() == b.tobytes() for a, b in pairs if isinstance(b, np.ndarray))
    return "" if same else "other bytes"


def main() -> None:
    solutions = Path(__file__).parents[2] / "solutions"
    python, same, count = command.pyasc_python(), 0, 0
    for notebook in map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(solutions.glob("*.ipynb")):
        launches = launches_of(notebook)
        with tempfile.TemporaryDirectory() as scratch:
            paths = [Path(scratch, f"kernel_{n}.py") for n in range(len(launches))]
            for path, launch in zip(paths, launches, strict=True):
                path.write_text(str(launch[0]), encoding="utf-8")
            refused = command.translate(paths, python)
            for path, launch in zip(paths, launches, strict=True):
                fault = refused.get(path) or difference(path.with_suffix(".cpp"), launch)
                same, count = same + (not fault), count + 1
                print(notebook.stem, launch[0].name, fault or "same bytes", flush=True)
    print(f"{same} of {count} kernels give the same bytes")


if __name__ == "__main__":
    main()
