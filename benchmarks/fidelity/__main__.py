"""Print the model beside the chip: python -m benchmarks.fidelity [--write] [PATTERN ...]"""

import argparse
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.fidelity import originals, results
from benchmarks.fidelity.cases import CASES, Case, model_us
from npulab import KernelError
from npulab.ascendc import CompileError, ProgramError
from npulab.views import fidelity


def rebuilt(chosen: list[Case], write: bool) -> None:
    print(f"{'case':14}error  chip / model, in µs")
    rows, done = {}, []
    for case in chosen:
        model = next((figures for other, figures in done if other == case), None)
        model = model or model_us(case.trace(case.part), case.part)
        done.append((case, model))
        row = rows[case.name] = results.row_of(case, model[case.measure])
        figures = [f"{key} {chip:.1f} / {model[key]:.1f}" for key, chip in case.chip_us.items()]
        if case.part > 1:
            figures.append(f"(from 1/{case.part} of the case)")
        print(f"{case.name:14}{fidelity.error(row):+5.0%}  {',  '.join(figures)}", flush=True)
        if write:  # case by case, so that an interrupted run keeps what it has
            results.write(fidelity.read() | {case.name: row})
    print(results.summary(rows))


def from_source(chosen: list[Case], checkout: Path) -> None:
    print("| Case | Chip, µs | Rebuilt, µs | Own source, µs | Source ÷ rebuilt |")
    print("|---|--:|--:|--:|--:|")
    table = fidelity.read()
    for case in filter(originals.has_source, chosen):
        chip_us, rebuilt_us = (float(table[case.name][key]) for key in ("chip_us", "model_us"))
        try:
            source_us = model_us(originals.trace(case, checkout), 1)[case.measure]
            outcome = f"{source_us:.1f} | {source_us / rebuilt_us:.3f}"
        except (CompileError, KernelError, ProgramError, FileNotFoundError) as error:
            outcome = f"does not run | {str(error).splitlines()[0]}"
        print(f"| {case.name} | {chip_us:.1f} | {rebuilt_us:.1f} | {outcome} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="case names, such as 'add-*'")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="update the shipped table and plot")
    mode.add_argument("--devkit", type=Path, help="run the cases' own sources from this checkout")
    options = parser.parse_args()
    chosen = [CASES[n] for n in CASES if any(fnmatch(n, pattern) for pattern in options.patterns)]
    if not chosen:
        parser.error(f"no case matches; there are {', '.join(CASES)}")
    if options.devkit is None:
        rebuilt(chosen, options.write)
    elif (options.devkit / "examples").is_dir():
        from_source(chosen, options.devkit)
    else:
        parser.error(f"{options.devkit} is no checkout of asc-devkit: it has no examples folder")


if __name__ == "__main__":
    main()
