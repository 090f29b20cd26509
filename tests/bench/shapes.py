#!/usr/bin/env python3
"""Times seeded random shapes, to find where marq is slow or chooses badly.

    shapes.py --yardstick DIR --device gpu [--seed N] [--count N] [SHAPE...]

For each shape it gives ms an iteration: of lm against the PyTorch peer, of rprop against the JAX
peer, and of rprop and adam with the share of their multiply-adds' floor that they reach. The chosen
solver is compared with each other one that makes equal progress. On a GPU it also gives a whole
run's seconds with --device auto, over those of the better device.
"""

from __future__ import annotations

import argparse
import copy
import math
import random
import sys
import time
from pathlib import Path
from types import ModuleType

from gradient import time_peer as time_gradient_peer
from lm import (
    PROGRESS_MARGIN,
    Result,
    Workload,
    dataset,
    make_parser,
    milliseconds,
    parse_comparison,
    print_table,
    time_peer,
    train,
)

MOST_CELLS, MOST_WEIGHTS = 1e8, 1e6
# Multiply-adds a second, roughly, which keep every run to a second or so.
RATES = {"cpu": 1.5e11, "gpu": 2.7e13}


def random_shape(draw: random.Random, device: str) -> str:
    def between(least: float, most: float) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(most))))

    while True:
        hidden = [between(3, 300) for _ in range(between(0.6, 5.4))]
        widths = [between(1, 1000), *hidden, between(1, 100) if draw.random() < 0.5 else 1]
        rows = between(100, 1e7)
        weights = sum((i + 1) * o for i, o in zip(widths, widths[1:], strict=False))
        quick = rows * weights < RATES[device] / 2000
        if quick and weights < MOST_WEIGHTS and rows * (widths[0] + widths[-1] + 32) < MOST_CELLS:
            return f"{rows}:{'-'.join(map(str, widths))}"


def direct_seconds(workload: Workload, solver: str, device: str) -> float:
    order = workload.weights if solver == "normal" else workload.residuals
    forming = workload.rows * order if solver == "normal" else order * sum(workload.widths)
    return order * (forming + order * order / 3) / 2 / RATES[device]


def solver_cells(workload: Workload, data: Path, options: argparse.Namespace) -> Result:
    limits = ("--iterations", "20", "--time-limit", "1")
    chosen = train(workload, data, options, *limits)
    limits = ("--iterations", str(chosen["iterations"]), "--time-limit", "1")
    times = {chosen["solver"]: milliseconds(chosen)}
    for solver in {"normal", "dual", "iterative"} - set(times):
        least = 0 if solver == "iterative" else direct_seconds(workload, solver, options.device)
        if 1e3 * least < milliseconds(chosen):
            run = train(workload, data, options, *limits, "--solver", solver)
            if run["train"]["rmse"] ** 2 <= PROGRESS_MARGIN * chosen["train"]["rmse"] ** 2:
                times[solver] = milliseconds(run)
    best = min(times, key=lambda solver: times[solver])
    order = min(workload.residuals, workload.weights)
    peer_runs = (
        options.peers and order * workload.residuals * workload.weights < RATES[options.device] / 3
    )
    peer = time_peer("torch", workload, options) if peer_runs else math.nan
    return {
        "lm": f"{chosen['solver']} {milliseconds(chosen):.3g}",
        "ratio": f"{peer / milliseconds(chosen):.1f}",
        "over the best solver": f"{milliseconds(chosen) / times[best]:.2f} {best}",
        "process s": f"{chosen['wall']:.2f}",
    }


def gradient_cell(workload: Workload, data: Path, options: argparse.Namespace, method: str) -> str:
    first = (workload.widths[0] + 1) * workload.widths[1]
    floor = 1e3 * workload.rows * (3 * workload.weights - first) / RATES[options.device]
    limits = ("--iterations", "200" if method == "rprop" else "5", "--time-limit", "0.2")
    taken = milliseconds(train(workload, data, options, "--method", method, *limits))
    cell = f"{taken:.3g} ({floor / taken:.0%})"
    if method == "rprop" and options.peers:
        cell += f", ratio {time_gradient_peer('jax', workload, options) / taken:.2f}"
    return cell


def device_cell(workload: Workload, data: Path, options: argparse.Namespace) -> str:
    runs: dict[str, Result] = {}
    for device in "auto", "cpu", "gpu":
        other = copy.copy(options)
        other.device = device
        if device != runs.get("auto", {}).get("device"):
            seconds = str(2 * runs["auto"]["wall"] if runs else 3)
            limits = ("--validation", "0.15", "--iterations", "100", "--time-limit", seconds)
            runs[device] = train(workload, data, other, *limits)
    ended = [run["wall"] for run in runs.values() if run["stop"] != "time"]
    ratio = runs["auto"]["wall"] / min(ended) if ended else math.nan
    return f"{ratio:.2f} {runs['auto']['device']}"


def measure(
    workload: Workload, yardstick: ModuleType, options: argparse.Namespace
) -> tuple[Result, bool]:
    with dataset(workload, yardstick) as data:
        time.sleep(0.3)  # NumPy's threads spin for a while
        row = solver_cells(workload, data, options)
        row |= {name: gradient_cell(workload, data, options, name) for name in ("rprop", "adam")}
        if options.device == "gpu":
            row["over the best device"] = device_cell(workload, data, options)
    return row, True


def main() -> int:
    parser = make_parser(__doc__, "*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20)
    options = parse_comparison(parser, ["--peers", "torch", *sys.argv[1:]])
    draw = random.Random(options.seed)
    shapes = [random_shape(draw, options.device) for _ in range(options.count)]
    options.workloads = options.workloads or shapes
    return print_table(measure, ["torch"], options)


if __name__ == "__main__":
    sys.exit(main())
