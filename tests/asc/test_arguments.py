"""A launch's arguments: what is taken, and how the rest is refused."""

import numpy as np
import pytest
from ops.kit import gm, increment, launch, ones

import npulab
from npulab import asc


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("cores", "arguments", "cause"),
    [
        (1, ([1.0] * 16, ones(), 16), "x is a list"),
        (1, (ones(), ones(32)[::2], 16), "z is not contiguous"),
        (1, (ones(), ones().reshape(4, 4).T, 16), "z is not contiguous"),
        (1, (ones(), read_only(ones()), 16), "z is a read-only array"),
        (1, (ones().astype(complex), ones(), 16), "x has dtype complex128"),
        (1, (ones().astype(bool), ones(), 16), "x has dtype bool"),
        (1, (ones().astype(object), ones(), 16), "x has dtype object"),
        (1, (ones().astype(">f4"), ones(), 16), "x has dtype >f4"),
        (1, (ones(), None, 16), "z is"),
        (1, (ones(), ones(), "16"), "count is a str"),
        (1, (ones(), ones()), "missing a required argument: 'count'"),
        (1, (ones(), ones(), 16, 1), "too many"),
        (1, (ones(), ones(), 2**31), "count = 2,147,483,648 does not fit"),
        (0, (ones(), ones(), 16), "number of cores must be from 1"),
        (65536, (ones(), ones(), 16), "number of cores must be from 1"),
        (2.0, (ones(), ones(), 8), "number of cores must be an int"),
    ],
)
def test_a_bad_argument_gets_one_line_that_names_it(cores, arguments, cause):
    with pytest.raises((TypeError, ValueError, npulab.KernelError), match=cause) as caught:
        increment[cores](*arguments)
    assert "\n" not in str(caught.value)


def test_read_only_inputs_keywords_and_numpy_integers_are_fine():
    z = ones()
    increment[np.int64(2)](read_only(ones()), count=np.int32(8), z=z)
    assert (z == 2).all()


def test_a_kernel_needs_its_cores_and_an_instruction_its_kernel():
    with pytest.raises(TypeError, match=r"increment\[8\]"):
        increment(ones(), ones(), 16)
    with pytest.raises(RuntimeError, match="only inside a kernel"):
        asc.get_block_idx()


def test_a_kernel_needs_no_source_file():
    source = "@asc.jit\ndef kernel(z):\n  for i in range(-3, -2):\n    gm(z).set_value(0, i // 2)\n"
    names, z = {"asc": asc, "gm": gm}, ones()
    exec(source, names)
    names["kernel"][1](z)
    assert z[0] == -1
    with pytest.raises(npulab.KernelError, match="<string>:4 in kernel"):
        names["kernel"][1](ones(0))


def test_an_array_of_no_dimensions_is_a_count_or_is_named():
    def annotated(z, n: int):
        gm(z).set_value(0, n // 2)

    def bare(z, n):
        gm(z).set_value(0, n // 2)

    z = np.zeros(8, np.float32)
    launch(annotated, z, np.array(64))
    assert z[0] == 32
    with pytest.raises(TypeError, match=r"n was passed as an array.*int\(n\)"):
        launch(bare, z, np.array(64))
