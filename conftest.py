"""Where C++ cannot be built, what needs it is skipped, so that the other tests still pass."""

import pytest

from npulab.ascendc import NoCompiler, build


def has_compiler():
    try:
        return bool(build.compiler())
    except NoCompiler:
        return False


collect_ignore_glob = [] if has_compiler() else ["solutions/1[45]_*", "tests/ascendc/*"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except NoCompiler as error:
        pytest.skip(str(error))


pytest_runtest_setup = pytest_runtest_call
