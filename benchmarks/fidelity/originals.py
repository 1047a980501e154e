"""Run a published case's own source, from a checkout of hicann/asc-devkit."""

import contextlib
import tempfile
from pathlib import Path

import npulab
from benchmarks.fidelity.cases import PUBLISHED, Case
from npulab.machine.trace import Launch

# By how a case's name begins. The number that follows is the sample's scenario.
DEFINES = {
    "add-c": {},
    "bank-s": {},
    "copy-ub": {"COPY_DST_UB": 1},
    "copy-l1-": {"COPY_DST_L1": 1},
    "mm-c": {},
    "mmbasic-s": {},
    "nd2nz-": {},
}
SCENARIOS = {"nd2nz-144": "1", "nd2nz-145": "2"}
INPUTS = ("input", "input_x", "input_y", "x1_gm", "x2_gm", "bias_gm")


def has_source(case: Case) -> bool:
    """A shortened case is left out: its source cannot be cut down."""
    return case.name.startswith(tuple(DEFINES)) and case.part == 1


def trace(case: Case, checkout: Path) -> Launch:
    prefix = next(each for each in DEFINES if case.name.startswith(each))
    scenario = SCENARIOS.get(case.name, case.name.removeprefix(prefix))
    readme = checkout.resolve() / PUBLISHED[case.name]["source"].partition(":")[2]
    sources = sorted(readme.parent.glob("*.asc"))
    if not sources:
        raise FileNotFoundError(f"{readme.parent} has no .asc file")
    defines = {"SCENARIO": scenario, "SCENARIO_NUM": scenario, "NPU_ARCH": 2201, "ARCH_2201": 1}
    module = npulab.ascendc.compile(sources, defines | DEFINES[prefix])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("input").mkdir()
        Path("output").mkdir()
        for name in INPUTS:  # time does not depend on the values
            Path("input", f"{name}.bin").write_bytes(bytes(32))
        with npulab.simulate(case.device, strict=False, timing_only=True, max_records=10**7):
            return module.main().launches[0]
