"""The variants of the project. A student's id picks the formula, the dtype and the chip.

A pick must never change, as stored projects are graded by it: add nothing to these tables.
"""

import hashlib
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npulab.language import _

LESSON, EXAMPLE = "18", "example"
Formula = tuple[str, Callable[..., Any]]  # as the student reads it, and in a form that is stable


def _sigmoid(u: Any) -> Any:
    return np.exp(-np.logaddexp(0, -u))


# Each overflows as it is written.
FUNCTIONS: dict[str, Formula] = {
    "softplus": ("np.log(1 + np.exp(u))", lambda u: np.logaddexp(0, u)),
    "log sigmoid": ("-np.log(1 + np.exp(-u))", lambda u: -np.logaddexp(0, -u)),
    "log cosh": ("np.log((np.exp(u) + np.exp(-u)) / 2)", lambda u: np.logaddexp(u, -u) - np.log(2)),
    "sech": ("2 / (np.exp(u) + np.exp(-u))", lambda u: 2 * np.exp(-np.logaddexp(u, -u))),
    "tanh": ("(np.exp(2 * u) - 1) / (np.exp(2 * u) + 1)", np.tanh),
    "swish": ("u * np.exp(u) / (1 + np.exp(u))", lambda u: u * _sigmoid(u)),
}
SIGMOID: Formula = ("np.exp(u) / (1 + np.exp(u))", _sigmoid)  # the example's, and no student's
JOINS: dict[str, Formula] = {
    "mul": ("f * y", np.multiply),
    "add": ("f + y", np.add),
    "sub": ("f - y", np.subtract),
    "max": ("np.maximum(f, y)", np.maximum),
}
DTYPES = ("float16", "bfloat16", "float32")
CHIPS = ("910B1", "910B2", "910B3", "910B4")


@dataclass(frozen=True)
class Variant:
    student_id: str = EXAMPLE
    function: str = "sigmoid"
    join: str = "mul"
    dtype: str = "float16"
    chip: str = "910B1"
    scale: float = 1.5
    shift: float = 0.25

    def oracle(self, x: Any, y: Any) -> Any:
        u = self.scale * x.astype(np.float64) + self.shift
        f = FUNCTIONS.get(self.function, SIGMOID)[1](u)
        return JOINS[self.join][1](f, y.astype(np.float64))

    @property
    def heading(self) -> str:
        if self.student_id == EXAMPLE:
            return _("This is the example, which earns no marks. Put your own id in its place.")
        return _("The operator of student {id}").format(id=self.student_id)

    @property
    def task(self) -> str:
        lines = (
            f"u = {self.scale:g} * x {'-' if self.shift < 0 else '+'} {abs(self.shift):g}",
            f"f = {FUNCTIONS.get(self.function, SIGMOID)[0]}",
            f"z = {JOINS[self.join][0]}",
        )
        words = _("`x`, `y` and `z` are **{dtype}**, and the chip is the **{chip}**.")
        quoted = (f"{number} | {line}" for number, line in enumerate(lines, 1))
        return "\n".join([*quoted, words.format(dtype=self.dtype, chip=self.chip)])


def variant_of(student_id: str | int) -> Variant:
    """Case, spaces and full-width letters make no difference."""
    if isinstance(student_id, bool) or not isinstance(student_id, str | int):
        raise TypeError(f'a student id is a string such as "20270001", not {student_id!r}')
    plain = "".join(unicodedata.normalize("NFKC", str(student_id)).casefold().split())
    if not 0 < len(plain) <= 64:
        raise ValueError(f"a student id has 1 to 64 characters, and this one has {len(plain)}")
    if plain == EXAMPLE:
        return Variant()
    number, picks = int.from_bytes(hashlib.sha256(plain.encode()).digest()), []
    scales = [sign * step / 8 for sign in (1, -1) for step in range(4, 21)]
    shifts = [step / 8 for step in range(-16, 17) if step]
    for table in (list(FUNCTIONS), list(JOINS), DTYPES, CHIPS, scales, shifts):
        number, place = divmod(number, len(table))
        picks.append(table[place])
    return Variant(plain, *picks)  # type: ignore[arg-type]


_claimed = [Variant()]


def claim(student_id: str | int) -> Variant:
    _claimed[0] = variant_of(student_id)
    return claimed()


def claimed() -> Variant:
    """The variant that the checks of this process judge."""
    return _claimed[0]
