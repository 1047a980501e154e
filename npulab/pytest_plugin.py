"""Keeps from nbval what depends on the machine: the progress of a build, and a skipped cell."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from npulab.ascendc.skipping import SKIPPED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    with pytest.MonkeyPatch.context() as patch:
        if item.path.suffix == ".ipynb":  # its kernel starts now
            patch.setenv("TQDM_DISABLE", "1")
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    finally:
        if any(SKIPPED in out.get("text", "") for out in getattr(item, "test_outputs", None) or ()):
            pytest.skip(SKIPPED)
