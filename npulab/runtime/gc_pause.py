"""Keeping Python's cycle collector off traces, which it would walk again and again in vain."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

SWEEP_RECORDS = 150_000
_unswept_records = 0  # made by all launches since the last full collection


def sweep_after(records: int) -> None:
    """Count a launch's records. While paused, the collector does not see old traces pile up."""
    global _unswept_records
    _unswept_records += records


def sweep_if_due() -> None:
    global _unswept_records
    if gc.isenabled() and _unswept_records > SWEEP_RECORDS:
        gc.collect()
        _unswept_records = 0


@contextmanager
def collector_paused() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
