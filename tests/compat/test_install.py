"""Scripts that are written for pyasc."""

import contextvars
import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import npulab
from npulab import cli, compat

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.fixture(autouse=True)
def no_asc_left_behind(monkeypatch):
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "asc"]:
        del sys.modules[name]


def module(name):
    compat.install()
    return importlib.import_module(name)


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_with_no_findings(script, capsys):
    with npulab.simulate() as run:
        assert cli.main(["run", "--device", "910B3", str(script)]) == 0
    printed = capsys.readouterr().out
    assert " equals " in printed and "910B3" in printed
    assert run.launches and not run.findings


def test_pyascs_module_paths_resolve():
    compat.install()
    names = {}
    exec(
        "import asc.language as al\n"
        "from asc import *\n"
        "from asc.language.core.enums import TPosition as Position\n"
        "from asc.language.core.dtype import KnownTypes\n"
        "from asc.language.adv.tiling import TCubeTiling\n"
        "from asc.runtime.config import KernelType as Kind",
        names,
    )
    assert names["data_copy"] is names["al"].data_copy is npulab.asc.data_copy
    assert names["Position"] is npulab.asc.TPosition and names["Kind"] is npulab.asc.KernelType
    assert names["KnownTypes"].int32 is npulab.asc.int32
    assert names["TCubeTiling"] is names["adv"].TCubeTiling is npulab.asc.adv.TCubeTiling


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("asc", "mmad_with_sparse"),
        ("asc.language", "mmad_with_sparse"),
        ("asc.adv", "digamma"),
        ("asc.lib.host", "DequantType"),
        ("asc.lib.runtime", "malloc"),
    ],
)
def test_a_name_that_only_pyasc_has_says_so(path, name):
    with pytest.raises(AttributeError, match=f"pyasc has .*{name}.*docs/api.md"):
        getattr(module(path), name)


def test_set_platform_chooses_the_device():
    config, host = module("asc.runtime.config"), module("asc.lib.host")
    kernel = npulab.asc.jit(lambda: None)

    def script():
        config.set_platform("Model", config.Platform.Ascend910B4)
        assert host.get_ascendc_platform().cube_cores == 20
        assert module("asc.lib.runtime").get_soc_version() is config.Platform.Ascend910B4
        return kernel[1]()

    assert contextvars.copy_context().run(script).device.name == "910B4"
    with npulab.simulate() as run:
        script()
        with pytest.raises(ValueError, match="choose the device first"):
            config.set_platform("Model", config.Platform.Ascend910B1)
    assert run.device.name == "910B4" and kernel[1]().device.name == "910B1"
    with pytest.raises(RuntimeError, match="no chip"):
        config.set_platform(config.Backend.NPU)
    with pytest.raises(ValueError, match="no model of Ascend910_9391"):
        config.set_platform("Model", config.Platform.Ascend910_9391)


def test_install_leaves_another_asc_alone():
    sys.modules["asc"] = np
    with pytest.raises(RuntimeError, match="already imported"):
        compat.install()


def test_a_kernel_writes_into_a_torch_tensor(monkeypatch):
    class Tensor:
        """As much of a CPU torch tensor as a launch touches."""

        dtype = data_ptr = "float32"
        values = np.zeros(8, np.float32)

        def detach(self):
            return self

        def numpy(self):
            return self.values

    @npulab.asc.jit
    def kernel(x):
        tensor = npulab.asc.GlobalTensor()
        tensor.set_global_buffer(x)
        tensor.set_value(3, 1.5)

    monkeypatch.setitem(sys.modules, "torch", type("torch", (), {"bfloat16": "bfloat16"}))
    kernel[1](Tensor())
    assert Tensor.values[3] == 1.5
