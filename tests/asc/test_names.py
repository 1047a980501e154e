"""The names that npulab has, and those that only pyasc has."""

import operator
import re
from importlib import resources
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

import npulab
from npulab import asc
from npulab.asc import host
from npulab.compat import runtime

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")


LIBRARY = (Path(__file__).parents[2] / "docs" / "library.md").read_text("utf-8")


PYASC_ONLY = (resources.files(asc) / "pyasc_only.txt").read_text("utf-8").split()


def test_no_name_on_the_list_of_pyascs_own_exists():
    assert len(PYASC_ONLY) > 100
    host_side = SimpleNamespace(
        asc=SimpleNamespace(lib=SimpleNamespace(host=host, runtime=runtime))
    )
    for name in PYASC_ONLY:
        with pytest.raises(AttributeError):
            operator.attrgetter(name)(host_side if ".lib." in name else npulab)


@pytest.mark.parametrize(("module", "prefix"), [(asc, ""), (asc.adv, "adv.")])
def test_the_page_names_everything_that_exists(module, prefix):
    public = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    ]
    missing = [name for name in public if f"`{prefix}{name}`" not in PAGE]
    if prefix:  # one rule there stands for all the size helpers
        missing = [n for n in missing if f"`{n}`" not in LIBRARY and not n.endswith("_tmp_size")]
    assert missing == []


def test_everything_that_the_page_lists_exists():
    tables = re.findall(r"^\| Name \|.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)
    cells = re.findall(r"^\| (`.*?) \|", "".join(tables), re.MULTILINE)
    names = re.findall(r"`(.*?)`", " ".join(cells))
    assert len(names) > 100
    assert all(operator.attrgetter(name)(asc) is not None for name in names)
