"""The names that npulab has, and those that only pyasc has."""

import operator
from importlib import resources
from types import SimpleNamespace

import pytest

import npulab
from npulab import asc
from npulab.asc import host
from npulab.compat import runtime
from scripts import api_tables

PYASC_ONLY = (resources.files(asc) / "pyasc_only.txt").read_text("utf-8").split()


def test_no_name_on_the_list_of_pyascs_own_exists():
    assert len(PYASC_ONLY) > 50
    host_side = SimpleNamespace(
        asc=SimpleNamespace(lib=SimpleNamespace(host=host, runtime=runtime))
    )
    for name in PYASC_ONLY:
        with pytest.raises(AttributeError):
            operator.attrgetter(name)(host_side if ".lib." in name else npulab)


def test_the_manuals_tables_are_those_of_the_code():
    page = api_tables.PAGE.read_text("utf-8")
    assert page == api_tables.updated(page), "run: python -m scripts.api_tables"
    assert all(f"`{name}`" in page for name in api_tables.public(asc))
