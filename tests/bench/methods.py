#!/usr/bin/env python3
"""Times each training method, with its defaults, to a given error on validation rows.

    methods.py --data DIR [--device gpu] [TASK...]

A cell is the median over the seeds, in seconds of training; "-" if that run never got there.
"""

from __future__ import annotations

import argparse
import csv
import math
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lm import print_row

METHODS = ("lm", "br", "cg", "scg", "rprop", "quickprop", "sgd", "adam")
MNIST = "{0}/mnist/train-images-idx3-ubyte.gz --labels {0}/mnist/train-labels-idx1-ubyte.gz"
# The arguments, and the share of wrong classes or the mean squared error to reach.
TASKS = {
    "friedman": ("{1}/friedman.csv --hidden 20", 0.01**2),
    "airfoil": ("{0}/airfoil_self_noise.dat --hidden 20,20", 2.0**2),
    "kin8nm": ("{0}/kin8nm.txt --hidden 20,20", 0.075**2),
    "magic": ("{0}/magic04.data --hidden 25", 0.135),
    "poker": ("{0}/poker-hand-training-true.data --task classify --hidden 100,50", 0.05),
    "mnist": (MNIST + " --hidden 800,800 --activation relu", 0.025),
}


def seconds_to_goal(task: str, method: str, seed: int, options: argparse.Namespace) -> float:
    line, goal = TASKS[task]
    line += f" --method {method} --seed {seed} --validation 0.2 --quiet --trace -"
    line += f" --device {options.device} --threads 1 --time-limit {options.seconds}"
    words = [word.format(options.data, options.scratch) for word in line.split()]
    run = subprocess.run([options.marq, "train", *words], capture_output=True, text=True)
    # Status 1 is a run that diverged.
    if run.returncode not in (0, 1) or not run.stdout:
        raise RuntimeError(run.stderr)
    rows = csv.DictReader(text for text in run.stdout.splitlines() if text.count(",") > 5)
    reached = (row for row in rows if float(row["validation_error"] or "inf") <= goal)
    return float(next(reached, {"seconds": "inf"})["seconds"])


def print_table(options: argparse.Namespace) -> None:
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = {
            (task, method): [
                pool.submit(seconds_to_goal, task, method, seed, options)
                for seed in range(options.seeds)
            ]
            for task in options.tasks
            for method in METHODS
        }
        print_row(["task", *METHODS])
        print_row(["---"] * (len(METHODS) + 1))
        for task in options.tasks:
            times = [statistics.median(r.result() for r in runs[task, m]) for m in METHODS]
            print_row([task, *(f"{time:.2g}" if math.isfinite(time) else "-" for time in times)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tasks", nargs="*", default=list(TASKS), metavar="TASK", help=", ".join(TASKS))
    add("--data", type=Path, required=True, metavar="DIR", help="the public datasets")
    add("--marq", default="build/marq", metavar="PATH", help="default: %(default)s")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="a CPU run has one thread")
    add("--seeds", type=int, default=3, metavar="N", help="default: %(default)s")
    add("--seconds", type=float, default=10, help="a run's time limit (default: %(default)s)")
    add("--jobs", type=int, default=1, metavar="N", help="runs at once (default: %(default)s)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as options.scratch:
        example = ["example", "friedman", "--noise", "0", "--rows", "4000"]
        subprocess.run(
            [options.marq, *example, "-o", f"{options.scratch}/friedman.csv"],
            check=True,
            capture_output=True,
        )
        print_table(options)


if __name__ == "__main__":
    main()
