"""The half of `npulab translate` that runs where pyasc is installed. It needs no chip or CANN."""

from __future__ import annotations

import importlib.util
import json
import multiprocessing
import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn


class Translated(BaseException):
    """Carries the C++ out at the point where pyasc would start the chip's compiler."""


def stop_before_compiling(_: Any, source: str, *__: Any) -> NoReturn:
    raise Translated(source)


def translate(path: Path) -> str:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        module.launch()
    except Translated as translated:
        return translated.args[0]
    raise RuntimeError("pyasc did not compile the kernel")


def write(path: Path) -> None:
    """Put the C++ beside the module, or else what pyasc said."""
    try:
        source = translate(path)
        if re.search(r"MmadParams \w+;", source):
            raise ValueError("MmadParams has lost its values")
        path.with_suffix(".cpp").write_text(source, encoding="utf-8")
    except Exception as error:
        lines, node = getattr(error, "src", None) or [], getattr(error, "node", None)
        line = "".join(lines[getattr(node, "lineno", len(lines)) :][:1])  # after the decorator
        said = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
        print(json.dumps([str(path), said, line.strip()]), flush=True)


def main() -> None:
    cache = sys.argv[1]
    # pyasc insists that a compiler and a linker exist, though neither is run here.
    os.environ.update(PYASC_COMPILER=sys.executable, PYASC_LINKER=sys.executable)
    os.environ.update(PYASC_HOME=cache, PYASC_CACHE_DIR=cache)
    sys.dont_write_bytecode = True
    from asc.runtime import compiler, config

    config.set_platform(config.Backend.Model, check=False)
    compiler.Compiler.run_compilation = stop_before_compiling
    for path in json.load(sys.stdin):
        # Some kernels crash pyasc, which must not cost the others their translation.
        worker = multiprocessing.get_context("fork").Process(target=write, args=[Path(path)])
        worker.start()
        worker.join()
        if worker.exitcode:
            print(json.dumps([path, "pyasc crashed", ""]), flush=True)


if __name__ == "__main__":
    main()
