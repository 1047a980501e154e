"""Keeping Python's cycle collector off traces, which it would walk again and again in vain."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 2_000
SWEEP_OBJECTS = 300_000  # about 50 MB of traces
_unswept = 0  # objects made during pauses since the last full collection


@contextmanager
def collector_paused() -> Iterator[None]:
    global _unswept
    if not gc.isenabled():
        yield
        return
    if _unswept > SWEEP_OBJECTS:  # the collector has not seen the old traces pile up
        gc.collect()
        _unswept = 0
    gc.disable()
    try:
        yield
    finally:
        made = gc.get_count()[0]
        _unswept += made
        if made > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # this pair moves them to the oldest generation without a visit
            gc.unfreeze()
        gc.enable()
