"""The error for a name that the kernel language lacks."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from importlib import resources

from npulab.library.vendor_names import OTHER_NAMES, UNMODELLED, fold
from npulab.ops.vector import elementwise
from npulab.runtime.sites import SIMULATOR_PACKAGES


def reword(error: AttributeError) -> None:
    """If the attribute was asked of one of the language's objects, say what `missing` says."""
    kind = error.obj if isinstance(error.obj, type) else type(error.obj)
    if not error.name or not kind.__module__.startswith(SIMULATOR_PACKAGES):
        return
    module = "asc.adv" if ".matmul" in kind.__module__ else "asc"
    owners = [f"{module}.{each.__name__}" for each in kind.__mro__]
    message = str(missing(owners[0], error.name, dir(error.obj), *owners))
    if error.name in ("shape", "size", "ndim"):
        message = f"a {kind.__name__} has no {error.name}: pass lengths to the kernel as arguments"
    error.args, error.name = (message,), ""


def reword_call(error: TypeError) -> None:
    """For a vector instruction that is called like a function of numbers, `y = asc.sqrt(x)`."""
    found = re.match(r"(\w+)\(\) missing \d+ required positional", str(error))
    if found and hasattr(elementwise, found[1]):
        error.args = (
            f"{error}. asc.{found[1]} is a vector instruction: it returns nothing, and works on "
            f"tensors in UB, as in asc.{found[1]}(dst, src, ..., count). For one number, put it "
            "in a tensor, use a count of 1, and read the result with get_value",
        )


def missing(module: str, name: str, available: Iterable[str], *bases: str) -> AttributeError:
    """Tell a name that the vendor has and npulab lacks from a slip of the keyboard."""
    in_pyasc = (resources.files(__package__) / "pyasc_only.txt").read_text("utf-8").split()
    in_both = OTHER_NAMES | UNMODELLED if module.islower() else OTHER_NAMES  # a module or a class
    is_listed = any(f"{owner}.{name}" in in_pyasc for owner in (module, *bases))
    public = [each for each in available if each[0] != "_"]
    respelt = [each for each in public if fold(each) == fold(name)]  # as in Ascend C
    why = f"there is no {module}.{name}"
    if is_listed or (not respelt and fold(name) in map(fold, in_both)):
        why = f"Ascend C or pyasc has {module}.{name}, on some chip, but npulab does not model it"
    close = respelt or difflib.get_close_matches(name, public, 1)
    guess = f" (did you mean {module}.{close[0]}?)" if close else ""
    return AttributeError(f"{why}{guess}: docs/api.md has the table of what is supported", name="")
