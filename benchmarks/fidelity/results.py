"""The table of results that ships in the package, its summary and its plot."""

import csv
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.fidelity.cases import CASES, FROM_VENDOR, PUBLISHED, UNFITTED, Case
from npulab.machine.trace import PIPES
from npulab.views.charts.fidelity import TABLE, Row, error, plot

ROOT = Path(__file__).parents[2]
PLOT = ROOT / "docs" / "fidelity.svg"

# Before and after, as the sources compare them.
STEPS = (
    "add-c0 add-c1 add-c2 add-c3 add-c4 add-c5 add-c6",
    *(f"bank-s1 bank-s{n}" for n in range(2, 9)),
    "nd2nz-144 nd2nz-145",
    "copy-ub1 copy-ub2 copy-ub3 copy-ub4",
    "copy-ub5 copy-ub6",
    "copy-ub7 copy-ub8",
    "copy-l1-1 copy-l1-2 copy-l1-3",
    "copy-l1-4 copy-l1-5",
    "copy-l1-6 copy-l1-7",
    " ".join(f"mm-c{n}" for n in range(9)),
    "mmbasic-s1 mmbasic-s2",
    "mm20-4core mm20-20core",
    "mm20-base mm20-mdl",
    "mdl-off mdl-on",
    "unitflag-off unitflag-on",
    "catlass-2c catlass-2a catlass-2b catlass-2d catlass-2c",
    *(f"catlass-{n}a catlass-{n}b" for n in (1, 3, 4)),
    "red-whole red-binary",
    "red256-2whole red256-mixed red256-3block",
)


def row_of(case: Case, model_us: dict[str, float]) -> Row:
    pipes = [pipe for pipe in PIPES if pipe in case.chip_us] if "S" in case.chip_us else []
    return {
        "case": case.name,
        "family": case.family,
        "measure": case.measure,
        "chip_us": f"{case.chip_us[case.measure]:.2f}",
        "model_us": f"{model_us[case.measure]:.2f}",
        "chip_pipe": max(pipes, key=case.chip_us.__getitem__, default=""),
        "model_pipe": max(pipes, key=model_us.__getitem__, default=""),
        "shortened": "yes" if case.part > 1 else "no",
        "fitted": "no" if case.name.startswith(UNFITTED) else "yes",
        "source": PUBLISHED[case.name]["source"],
    }


def write(rows: dict[str, Row]) -> None:
    ordered = [rows[name] for name in CASES if name in rows]
    with TABLE.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(ordered[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(ordered)
    plot(ordered).save(PLOT)


def changes(rows: dict[str, Row]) -> dict[str, tuple[float, float]]:
    """Time after over time before, on the chip and here, for steps of over 10% on the chip."""
    found = {}
    for names in STEPS:
        for before, after in pairwise(names.split()):
            if before in rows and after in rows:
                chip, model = (
                    float(rows[after][key]) / float(rows[before][key])
                    for key in ("chip_us", "model_us")
                )
                if max(chip, 1 / chip) > 1.1:
                    found[f"{before} to {after}"] = chip, model
    return found


def summary(rows: dict[str, Row]) -> str:
    fitted = [row for row in rows.values() if row["fitted"] == "yes"]
    groups = {
        "never fitted": [row for row in rows.values() if row["fitted"] == "no"],
        "fitted, from the vendor": [row for row in fitted if row["case"] in FROM_VENDOR],
        "fitted, short kernels on queues": [row for row in fitted if row["family"] == "queues"],
    }
    lines = []
    for name, group in groups.items():
        if errors := [abs(error(row)) for row in group]:
            close = f"{sum(each <= 0.25 for each in errors)} of {len(errors)} within 25%"
            lines.append(
                f"{name}: median error {median(errors):.1%}, {close}, worst {max(errors):.0%}"
            )
    same = [row["chip_pipe"] == row["model_pipe"] for row in rows.values() if row["chip_pipe"]]
    lines.append(f"the busiest pipe is the chip's: {sum(same)} of {len(same)}")
    steps = changes(rows)
    same_way = sum((chip - 1) * (model - 1) > 0 for chip, model in steps.values())
    lines.append(f"steps of over 10% that go the same way: {same_way} of {len(steps)}")
    lines += [f"  {name}: chip ×{a:.2f}, model ×{b:.2f}" for name, (a, b) in steps.items()]
    return "\n".join(lines)
