"""Keeps nbval from holding a cell that was skipped, for want of C++, to its saved output."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from npulab.ascendc.skipping import SKIPPED


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    try:
        yield
    finally:
        if any(SKIPPED in out.get("text", "") for out in getattr(item, "test_outputs", None) or ()):
            pytest.skip(SKIPPED)
