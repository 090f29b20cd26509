#!/usr/bin/env python3
"""Times a full-batch float64 Rprop iteration against its peers, on the same data.

A workload is gradient-magic, gradient-deep, or a shape such as 300000:8-32-32-1 (rows:widths).
The peers are jax, torch and fann, which needs libdoublefann and has only one CPU thread.
Options after `--` go to `marq train`. Other work on the machine disturbs the times.

    gradient.py --yardstick DIR --device gpu gradient-magic gradient-deep
"""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from fann import open_fann, training_rows
from lm import (
    Result,
    Workload,
    compare,
    dataset,
    import_yardstick,
    make_parser,
    median_run,
    milliseconds,
    parse_comparison,
    print_table,
    time_peers,
)

SHAPES = {"gradient-magic": "19020:10-25-1", "gradient-deep": "1000000:16-64-64-1"}


def is_short(workload: Workload) -> bool:
    return workload.rows * workload.weights < 1e8


def time_jax(_: ModuleType, workload: Workload, iterations: int, device: str) -> float:
    peers = importlib.import_module("other_peers")
    with peers.jax.default_device(peers.jax.devices(device)[0]):
        return float(peers.gradient(workload.rows, workload.widths, iterations))


def time_torch(yardstick: ModuleType, workload: Workload, iterations: int, device: str) -> float:
    torch = importlib.import_module("torch")
    data = yardstick.problem(workload.rows, workload.widths)
    x, y, w = (torch.tensor(array, device=device) for array in data)
    optimiser = torch.optim.Rprop([w.requires_grad_()], lr=0.1)

    def run() -> None:
        for _ in range(iterations):
            optimiser.zero_grad()
            (yardstick.predict(w, x, workload.widths, torch.tanh) - y).square().sum().backward()
            optimiser.step()
        w[0].item()

    return 1e3 * float(yardstick.median_seconds(run)) / iterations


def time_fann(yardstick: ModuleType, workload: Workload, iterations: int, device: str) -> float:
    if device != "cpu":
        raise RuntimeError("it needs --device cpu")
    fann, network = open_fann(workload.widths)
    data = training_rows(fann, *yardstick.problem(workload.rows, workload.widths)[:2])

    def run() -> None:
        for _ in range(iterations):
            fann.fann_train_epoch(network, data)

    return 1e3 * float(yardstick.median_seconds(run)) / iterations


PEERS: dict[str, Callable[[ModuleType, Workload, int, str], float]] = {
    "jax": time_jax,
    "torch": time_torch,
    "fann": time_fann,
}


def time_peer(peer: str, workload: Workload, options: argparse.Namespace) -> float:
    iterations = 300 if is_short(workload) else options.peer_iterations or 10
    device = "cuda" if options.device == "gpu" else "cpu"
    return PEERS[peer](import_yardstick(options.yardstick), workload, iterations, device)


def measure(
    workload: Workload, yardstick: ModuleType, options: argparse.Namespace
) -> tuple[Result, bool]:
    peers = time_peers(time_peer, workload, options)
    iterations = options.iterations or (3000 if is_short(workload) else 30)
    with dataset(workload, yardstick) as data:
        run = median_run(workload, data, options, "--iterations", str(iterations))
    row = {
        "method": run["method"],
        "iterations": run["iterations"],
        "ms an iteration": f"{milliseconds(run):.4g}",
        **compare(run, peers),
    }
    return row, len(peers) == len(options.peers)


def main() -> int:
    options = parse_comparison(make_parser(__doc__), sys.argv[1:])
    options.extra = ["--method", "rprop", *options.extra]
    options.workloads = [SHAPES.get(name, name) for name in options.workloads]
    return print_table(measure, PEERS, options)


if __name__ == "__main__":
    sys.exit(main())
