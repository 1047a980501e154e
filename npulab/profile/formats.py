"""How verdicts, tables and pictures write numbers."""

from __future__ import annotations

import math


def format_number(value: float) -> str:
    """Three significant digits, or the whole number with commas."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "inf" if value > 0 else "−inf"
    if value and not 1e-3 <= abs(value) < 1e10:
        digits, exponent = f"{value:.2e}".split("e")
        text = f"{digits.rstrip('0').rstrip('.')}e{int(exponent)}"
    elif abs(value) >= 99.95 or value == int(value):
        text = f"{round(value):,}"
    else:
        text = f"{value:#.3g}"
    return text.replace("-", "−")


def format_bytes(size_bytes: float) -> str:
    """A size in the largest binary unit that keeps it at 1 or more: '512 B', '1.5 KiB'."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size_bytes >= scale:
            amount = size_bytes / scale
            return f"{amount:.0f} {unit}" if amount >= 100 else f"{amount:.3g} {unit}"
    return f"{size_bytes:.0f} B"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"
