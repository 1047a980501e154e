"""A function over many values."""

import re

import pytest
from views.kernels import run_stream

from npulab import KernelError, views
from npulab.views.widgets import sweeps


def test_a_sweep_gives_a_list_or_a_grid_and_skips_only_what_it_is_told():
    def cycles(tile):
        return run_stream(n=65536, tile=tile).cycles

    assert views.sweep(lambda a, b: a * b, [1, 2], range(3)) == [[0, 1, 2], [0, 2, 4]]
    assert views.sweep(cycles, [8192, 65536], skip="capacity") == [cycles(8192), None]
    with pytest.raises(KernelError):
        views.sweep(cycles, [65536], skip="race")


@pytest.mark.parametrize(("seconds_a_case", "shown"), [(0.1, []), (1.5, ["2/3", "3/3"])])
def test_a_sweep_shows_progress_only_once_it_is_slow(monkeypatch, seconds_a_case, shown):
    done, bars = [], []
    monkeypatch.setattr("tqdm.std.time", lambda: seconds_a_case * len(done))
    token = sweeps.progress_sink.set(bars.append)
    views.sweep(done.append, range(3))
    sweeps.progress_sink.reset(token)
    assert re.findall(r"\d/3", "".join(bars)) == shown
    assert not "".join(bars[-1:]).strip()
