"""The table of constants."""

import pytest

import npulab


def test_a_memory_must_be_whole_blocks():
    with pytest.raises(ValueError, match="ub_bytes must be above 0 and a multiple of 32"):
        npulab.Device(ub_bytes=100_001)
