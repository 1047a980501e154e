"""Imports point one way, and the simulator needs nothing but NumPy."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import npulab

PACKAGE = Path(npulab.__file__).parent
MAY_IMPORT = {
    "language": set(),
    "pytest_plugin": {"ascendc"},
    "machine": set(),
    "runtime": {"machine"},
    "ops": {"runtime", "machine"},
    "library": {"ops", "runtime", "machine"},
    "asc": {"library", "ops", "runtime", "machine"},
    "ascendc": {"library", "ops", "runtime", "machine"},
    "views": {"language", "runtime", "machine"},
    "compat": {"asc", "ops", "runtime", "machine"},
    "course": {"language", "asc", "ascendc", "views", "runtime", "machine"},
    "cli": {
        "translate",
        "language",
        "ascendc",
        "course",
        "compat",
        "asc",
        "views",
        "runtime",
        "machine",
    },
    "translate": {"ascendc", "course", "compat", "asc", "runtime"},
    "testing": {"language", "course", "runtime", "machine"},
    "debugging": {"course", "views", "ops", "runtime", "machine"},
    "tuning": {"course", "views", "runtime", "machine"},
}


def files_of(layer):
    return sorted((PACKAGE / layer).rglob("*.py")) or [PACKAGE / f"{layer}.py"]


def imports_of(path):
    """Every name that the file imports, inside functions too, with its full path."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_part_of_the_package_has_a_layer():
    parts = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert {part.removesuffix(".py") for part in parts} == {"__init__", *MAY_IMPORT}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    for path in files_of(layer):
        for name in imports_of(path):
            top, _, rest = name.partition(".")
            if top == "npulab" and rest:  # the grader gives learners' code the package itself
                assert rest.partition(".")[0] in {layer, *MAY_IMPORT[layer]}, f"{path}: {name}"


@pytest.mark.parametrize("layer", ["machine", "runtime", "ops", "library", "asc"])
def test_the_simulator_needs_numpy_alone(layer):
    allowed = {"npulab", "numpy", "ml_dtypes", *sys.stdlib_module_names}
    for path in files_of(layer):
        assert {name.partition(".")[0] for name in imports_of(path)} <= allowed, path


def test_importing_npulab_loads_no_other_library():
    heavy = "{'matplotlib', 'ipywidgets', 'IPython', 'ml_dtypes'}"
    code = f"import sys, npulab; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
