"""The layout of docs/architecture.md: its folders, their size, and the way that imports point."""

import ast
import graphlib
import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import npulab

PACKAGE = Path(npulab.__file__).parent
PAGE = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
LAYOUT = PAGE.partition("## Layout")[2].partition("\n## ")[0]
SOURCES = {".py", ".h", ".cpp", ".js"}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def below(layer):
    """The layers that the page's arrows lead to."""
    found = {"language"} | {
        "verify": {"compat", "asc", "ascendc"},
        "pytest_plugin": {"ascendc"},
    }.get(layer, set())
    for chain in re.findall(r"^.* → .*$", LAYOUT, re.MULTILINE):
        for upper, lower in pairwise(step.split(", ") for step in chain.split(" → ")):
            found.update(lower if layer in upper else ())
    return found.union(*map(below, found - {"language"}))


def files_of(layer):
    return sorted((PACKAGE / layer).rglob("*.py")) or [PACKAGE / f"{layer}.py"]


def imports_of(path):
    """Every name that the file imports, inside functions and by a string too."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and "import_" in ast.unparse(node.func):
            yield from (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))


def modules_used(module):
    names = imports_of(MODULES[module])
    return {name if name in MODULES else name.rpartition(".")[0] for name in names} & MODULES.keys()


def modules_reached():
    """For each module, itself and all that it imports, directly or not."""
    used, reached = {module: modules_used(module) for module in MODULES}, {}
    for module in graphlib.TopologicalSorter(used).static_order():
        reached[module] = {module}.union(*map(reached.get, used[module]))
    return reached


def folders_of(module):
    return MODULES[module].relative_to(PACKAGE).parents[:-1]


def test_the_page_lists_every_part():
    listed = "".join(row.split("|")[1] for row in LAYOUT.splitlines() if row.startswith("| `"))
    parts = {module.split(".")[1] for module in MODULES if "." in module}
    assert set(re.findall(r"`(\w+)(?:/|\.py)`", listed)) == parts


def test_no_folder_is_a_heap():
    for folder in {path.parent for path in MODULES.values()} - {PACKAGE / "course" / "exercises"}:
        files = [path for path in folder.iterdir() if path.suffix in SOURCES]
        assert len(files) <= 16, folder


def test_imports_point_down():
    for module in MODULES.keys() - {"npulab"}:
        layer = module.split(".")[1]
        used = {name.partition(".")[2].partition(".")[0] for name in modules_used(module)}
        assert used <= {layer, *below(layer)}, module


def test_no_import_runs_in_a_circle():
    graphlib.TopologicalSorter({module: modules_used(module) for module in MODULES}).prepare()


def test_no_folders_import_each_other_in_a_circle():
    """Among the folders of one package, also by way of the files that lie beside them."""
    graph = graphlib.TopologicalSorter()
    for module, others in modules_reached().items():
        reached = {folder for each in others for folder in folders_of(each)}
        for folder in folders_of(module):
            graph.add(
                folder, *(each for each in reached - {folder} if each.parent == folder.parent)
            )
    graph.prepare()


@pytest.mark.parametrize("layer", ["machine", "runtime", "ops", "library", "asc"])
def test_the_simulator_needs_numpy_alone(layer):
    allowed = {"npulab", "numpy", "ml_dtypes", *sys.stdlib_module_names}
    for path in files_of(layer):
        assert {name.partition(".")[0] for name in imports_of(path)} <= allowed, path


def test_a_notebooks_first_cell_loads_no_slow_library():
    slow = "{'matplotlib', 'ml_dtypes', 'nbformat'}"
    code = f"import sys, npulab.course; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_importing_npulab_loads_no_other_library():
    heavy = "{'matplotlib', 'ipywidgets', 'IPython', 'ml_dtypes'}"
    code = f"import sys, npulab; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
