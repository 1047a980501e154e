"""What the profiler says of small kernels."""

import numpy as np
import pytest
from ops.kit import (
    full,
    gm,
    in_ub,
    launch,
    load,
)

from npulab import views
from npulab.profile.msprof import msprof_tables


def test_msprofs_gigabyte_is_two_to_the_thirtieth():
    row = msprof_tables(in_ub(full(4096, 1), lambda t: None)[1])["Memory"][0]
    rate = row["GM_to_UB_datas(KB)"] / 2**20 / (row["aiv_time(us)"] / 1e6)
    assert row["aiv_gm_to_ub_bw(GB/s)"] == pytest.approx(rate, 1e-3)


def test_gathered_rows_are_not_told_to_use_larger_tiles():
    def kernel(table, ids):
        for i in range(64):
            load(table + gm(ids).get_value(i) * 32, 32)

    mend = views.diagnose(launch(kernel, full(2048, 0), np.arange(64, dtype=np.int32))).mend
    assert "picked by index" in mend
