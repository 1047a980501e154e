"""Time npulab beside other CPU simulators of accelerator kernels, in one run.

    python benchmarks/speed/compare.py --peers PEER_VENV/bin/python

The peers need `pip install -r benchmarks/speed/peers.txt` in a venv of their own. Each simulator
has its own process, and they take turns, so that a busy moment slows them all alike.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from workloads import workloads

SETTLE_S = 0.3  # worker threads of BLAS and JAX spin for a while, and would slow the next in turn


def measure(
    pythons: dict[str, str], names: list[str], repeats: int, clock: str
) -> dict[str, dict[str, float]]:
    """The median milliseconds of each simulator on each workload."""
    times: dict[str, dict[str, list[float]]] = {who: {n: [] for n in names} for who in pythons}
    with ExitStack() as stack:
        servers = {
            who: stack.enter_context(
                subprocess.Popen(
                    [python, str(Path(__file__).with_name(f"on_{who}.py"))],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for who, python in pythons.items()
        }
        for name in names:
            for _ in range(repeats):
                for who, server in servers.items():
                    assert server.stdin and server.stdout
                    time.sleep(SETTLE_S)
                    print(name, file=server.stdin, flush=True)
                    answer = server.stdout.readline()
                    if not answer:
                        raise SystemExit(f"{who} failed on {name}: see its error above")
                    times[who][name].append(1e3 * json.loads(answer)[clock])
    return {who: {name: median(ms) for name, ms in row.items()} for who, row in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Time npulab beside its peers.")
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has Triton and JAX")
    parser.add_argument("--skip", action="append", default=[], choices=["triton", "pallas"])
    parser.add_argument("--only", action="append", choices=list(workloads()))
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--clock", default="wall", choices=["wall", "cpu"])
    options = parser.parse_args()
    pythons = dict.fromkeys(("npulab", "numpy"), sys.executable)
    if options.peers:
        pythons |= {who: options.peers for who in ("triton", "pallas") if who not in options.skip}
    names = options.only or list(workloads())
    times = measure(pythons, names, options.repeats, options.clock)

    print(f"{'median ms':<22}" + "".join(f"{name:>12}" for name in names))
    for who, row in times.items():
        print(f"{who:<22}" + "".join(f"{row[name]:>12.1f}" for name in names))
    for who in sorted(set(times) - {"npulab", "numpy"}, reverse=True):
        gains = {name: times[who][name] / times["npulab"][name] for name in names}
        print(f"{who + ' / npulab':<22}" + "".join(f"{gain:>11.1f}x" for gain in gains.values()))
        print(f"  geometric mean: {geometric_mean(gains.values()):.1f}x")
        if others := [gain for name, gain in gains.items() if name != "softmax"]:
            print(f"  without softmax: {geometric_mean(others):.1f}x")


if __name__ == "__main__":
    main()
