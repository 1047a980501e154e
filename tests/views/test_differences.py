"""Where the time went between two runs."""

import pytest
from views.kernels import run_stream

from npulab import asc, views
from npulab.profile.critical_path import critical_times_us


def test_the_difference_leads_with_the_line_that_changed():
    shown = views.difference(run_stream(steps=30), run_stream(steps=10)).plain()
    first_line = shown.partition("by line (µs)\n")[2].splitlines()[1]
    assert "asc.adds(z_local, z_local, 1, tile)" in first_line and "−" in first_line
    assert "by line" not in views.difference({"a": run_stream(), "b": run_stream()}).plain()
    with pytest.raises(TypeError, match="two runs"):
        views.difference(run_stream())


def test_of_lines_that_read_the_same_the_difference_names_the_slower():
    @asc.jit
    def fill(turns: int):
        t = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 8192)
        asc.duplicate(t, 1.0, 8192)
        for _ in range(turns):
            asc.duplicate(t, 1.0, 8192)

    slow = fill[1](20)
    in_loop = max(site.line for _pipe, site in critical_times_us(slow) if site)
    assert f":{in_loop} " in views.difference(slow, fill[1](0)).plain()
