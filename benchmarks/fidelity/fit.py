"""Choose constants by cross-validation: python -m benchmarks.fidelity.fit

Each case is recorded once, and timed again with each constant moved by one step. That gives a
linear model of its log error, on which a fit takes no time. A penalty on steps keeps constants
that few cases decide where they are, and leaving out one case at a time chooses the penalty.
The cases set aside are never run. It prints what it finds, and changes no file.
"""

import math
from dataclasses import replace

import numpy as np

from benchmarks.fidelity.cases import CASES, FROM_VENDOR, SET_ASIDE, UNFITTED, Case, model_us
from npulab import Device
from npulab.machine.l2 import L2
from npulab.machine.scheduler import schedule
from npulab.machine.trace import Launch
from npulab.runtime.gc_pause import collector_paused

# The large MatMul cases take a minute each, and cutting them down changes their share of misses.
TOO_LARGE = ("mm-", "mm20")
STEPS = {
    "miss_cycles": 1,
    "jump_cycles": 1,
    "hbm_latency_cycles": 40,
    "hbm_efficiency": 0.02,
    "hbm_copy_bytes": 200,
    "write_back_cost": 0.2,
    "same_address_cost": 0.2,
    "cube_cold_start_us": 1,
    "reduce_latency_cycles": 20,
    "store_wait_share": 0.2,
}
# The others were worked out from single cases. These have no such value to be held near.
FREE = ("cube_cold_start_us", "reduce_latency_cycles", "store_wait_share")
PENALTIES = (100, 1, 0.3, 0.1, 0.03, 0.01)  # for a step, squared
STORE_WEIGHT = 0.1  # of a case's MTE3 time, which alone shows how long its stores wait


def log_errors(case: Case, launch: Launch) -> np.ndarray:
    """Of the case's own measure, and of its stores' time."""
    model, chip = model_us(launch, case.fit_part), case.chip_us
    stores = math.log(model["MTE3"] / chip["MTE3"]) if "MTE3" in chip else 0
    return np.array([math.log(model[case.measure] / chip[case.measure]), STORE_WEIGHT * stores])


def linearised(case: Case) -> np.ndarray:
    """A row for each error: its value, then what a step of each constant adds to it."""
    launch = case.trace(case.fit_part)
    device, columns = launch.device, [log_errors(case, launch)]
    for name, step in STEPS.items():
        launch.device = replace(device, **{name: getattr(device, name) + step})
        schedule(launch, L2(launch.device))
        columns.append(log_errors(case, launch) - columns[0])
    return np.column_stack(columns)


def solve(cases: np.ndarray, penalty: float) -> np.ndarray:
    """The steps with the least sum of |error|, which an unexplained case sways little."""
    rows = np.concatenate(cases)
    errors, slopes, steps = rows[:, 0], rows[:, 1:], np.zeros(len(STEPS))
    penalties = np.diag([1e-6 if name in FREE else penalty for name in STEPS])
    for _ in range(30):  # reweighted least squares
        weighted = slopes.T / np.maximum(abs(errors + slopes @ steps), 0.01)
        normal = weighted @ slopes + 2 * penalties
        steps = np.linalg.solve(normal, -weighted @ errors)
    return steps


def cross_validated(cases: np.ndarray, penalty: float) -> float:
    """The mean error of a case under constants that were fitted without it."""
    errors = (
        abs(rows @ [1, *solve(np.delete(cases, i, axis=0), penalty)]).sum()
        for i, rows in enumerate(cases)
    )
    return sum(errors) / len(cases)


def main() -> None:
    left_out = UNFITTED + TOO_LARGE
    names = [n for n in FROM_VENDOR if n not in SET_ASIDE and not n.startswith(left_out)]
    with collector_paused():
        cases = np.array([linearised(CASES[name]) for name in names])
    scores = {penalty: cross_validated(cases, penalty) for penalty in PENALTIES}
    for penalty, score in scores.items():
        print(f"penalty {penalty}: mean error {score:.2%} over {len(names)} cases, each left out")
    steps = solve(cases, min(scores, key=scores.__getitem__))
    for (name, step), count in zip(STEPS.items(), steps, strict=True):
        now = getattr(Device(), name)
        print(f"{name}: {now} -> {now + count * step:.3g}")


if __name__ == "__main__":
    main()
