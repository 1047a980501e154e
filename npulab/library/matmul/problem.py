"""A Matmul that is to be tiled."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from npulab.library.matmul.tiling import MatmulType
from npulab.machine.device import Device
from npulab.ops.enums import TPosition

Shape = tuple[int, int, int]
FREE = (-1, -1, -1)


@dataclass
class Problem:
    """What the host has been told. In a shape, -1 leaves that size to the search."""

    device: Device
    budgets: dict[str, int]  # bytes, by memory
    shape: Shape = (0, 0, 0)
    whole: tuple[int, ...] = ()  # M, N, Ka and Kb of the whole matrices
    types: dict[str, MatmulType] = field(default_factory=dict)  # of "a", "b" and "c"
    bias: bool = False
    cores: int = 1
    split_k: bool = False
    share: Shape = FREE
    base: Shape = FREE
    order: int = 0

    def completed(self) -> Problem:
        """Either kind of shape stands in for the other."""
        sizes = zip(self.shape, self.whole or self.shape, strict=False)
        m, n, k = (whole if size == -1 or not any(self.shape) else size for size, whole in sizes)
        return replace(self, shape=(m, n, k), whole=self.whole or (m, n, k, k))

    @property
    def c_in_ub(self) -> bool:
        return self.types["c"].position >= TPosition.VECIN

    def k_down(self, axis: int) -> bool:
        """Whether K runs down the rows of A (axis 0) or of B (axis 1)."""
        return self.types["ab"[axis]].is_trans != bool(axis)


def parts(size: int, part: int) -> int:
    return -(-size // part)
