"""Keeps nbval from holding a C++ cell to its saved output where the machine makes it differ."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from npulab.ascendc.skipping import SKIPPED


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("nbval", False):
        os.environ["TQDM_DISABLE"] = "1"  # the progress of a first build is no output of a cell


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    finally:
        if any(SKIPPED in out.get("text", "") for out in getattr(item, "test_outputs", None) or ()):
            pytest.skip(SKIPPED)
