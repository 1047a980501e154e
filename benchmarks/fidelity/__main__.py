"""Print the model beside the chip: python -m benchmarks.fidelity [--write] [PATTERN ...]"""

import argparse
from fnmatch import fnmatch

from benchmarks.fidelity import results
from benchmarks.fidelity.cases import CASES, Case, model_us
from npulab.views import fidelity


def compare(chosen: list[Case], write: bool) -> None:
    print(f"{'case':14}error  chip / model, in µs")
    rows, done = {}, []
    for case in chosen:
        model = next((figures for other, figures in done if other == case), None)
        model = model or model_us(case.trace(case.part), case.part)
        done.append((case, model))
        row = rows[case.name] = results.row_of(case, model)
        figures = [f"{key} {chip:.1f} / {model[key]:.1f}" for key, chip in case.chip_us.items()]
        if case.part > 1:
            figures.append(f"(from 1/{case.part} of the case)")
        print(f"{case.name:14}{fidelity.error(row):+5.0%}  {',  '.join(figures)}", flush=True)
        if write:  # case by case, so that an interrupted run keeps what it has
            results.write(fidelity.read() | {case.name: row})
    print(results.summary(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="case names, such as 'add-*'")
    parser.add_argument("--write", action="store_true", help="update the shipped table and plot")
    options = parser.parse_args()
    chosen = [CASES[n] for n in CASES if any(fnmatch(n, pattern) for pattern in options.patterns)]
    if not chosen:
        parser.error(f"no case matches; there are {', '.join(CASES)}")
    compare(chosen, options.write)


if __name__ == "__main__":
    main()
