"""UB bank conflicts: what a vector instruction's addresses cost.

UB is 16 groups of 3 banks. Consecutive 32 B blocks go to consecutive groups, and each 64 KiB of
addresses has its own bank in every group. A cycle reads one block a group and writes one.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from npulab.machine.device import BLOCK_BYTES, KIB

GROUPS = 16
ROW_BYTES = GROUPS * BLOCK_BYTES
TIER_BYTES = 64 * KIB  # addresses that share one bank of each group

Blocks = NDArray[np.int64]  # a row for each repeat: the blocks it touches, padded with -1


def group_of(block: Blocks) -> Blocks:
    return block % GROUPS


def bank_of(block: Blocks) -> Blocks:
    return group_of(block) + GROUPS * (block * BLOCK_BYTES // TIER_BYTES)


def access_cycles(
    reads: Sequence[Blocks], write: Blocks, read_write_cycles: float
) -> NDArray[np.float64]:
    """The cycles that UB needs to serve each repeat: 1 where nothing conflicts."""
    cycles = _fullest_group(write).astype(np.float64)
    if not reads:
        return cycles
    cycles = np.maximum(cycles, _fullest_group(np.hstack(reads)))
    written, read = _bank_set(write), np.array([_bank_set(blocks) for blocks in reads])
    shared = read & written
    # Where a source and the destination pair up bank for bank, the hardware holds the write
    # back by one repeat, for free.
    paired = ((shared != 0) & ((shared == read) | (shared == written))).any(axis=0)
    return cycles + read_write_cycles * (shared.any(axis=0) & ~paired)


def _fullest_group(blocks: Blocks) -> NDArray[np.int64]:
    repeats = len(blocks)
    slots = group_of(blocks) + GROUPS * np.arange(repeats)[:, None]
    counts = np.bincount(slots[blocks >= 0], minlength=GROUPS * repeats)
    return counts.reshape(repeats, GROUPS).max(axis=1)


def _bank_set(blocks: Blocks) -> NDArray[np.int64]:
    """Each repeat's banks, as the bits of one number."""
    bits = 1 << bank_of(blocks.astype(np.int64)) % 64  # NumPy's default integer may have 32 bits
    return np.bitwise_or.reduce(np.where(blocks >= 0, bits, 0), axis=1)
