#!/usr/bin/env python3
"""Times an epoch of marq's minibatch training against PyTorch's and the yardstick's.

A workload is mnist (in float32), mnist-tf32, mnist-bf16, cd1, or a shape such as
20000/32:85-100-50-10 (rows/batch:widths). All use tanh layers, cross-entropy and SGD with momentum,
on random rows. The yardstick runs the named ones, and PyTorch runs on a CPU only. All take the
cores that they are given, so use taskset. Options after `--` go to `marq train`.
"""

from __future__ import annotations

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lm import Result, import_yardstick, in_child, parse_comparison, print_row, run_train

RATE, MOMENTUM = 0.005, 0.9


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int = 60000
    batch: int = 500
    widths: tuple[int, ...] = (784, 800, 800, 10)
    precision: str = "float32"
    yardstick_name: str | None = None

    @property
    def contrasts(self) -> bool:
        return self.name == "cd1"

    @property
    def classes(self) -> int:
        return max(2, self.widths[-1])


# On a CPU the yardstick's TF32 is float32.
NAMED = [
    Workload("mnist", yardstick_name="mnist-tf32"),
    Workload("mnist-tf32", precision="tf32", yardstick_name="mnist-tf32"),
    Workload("mnist-bf16", precision="bfloat16", yardstick_name="mnist-bf16"),
    Workload("cd1", widths=(784, 800, 10), precision="tf32", yardstick_name="cd1"),
]


def parse_workload(text: str, device: str) -> Workload:
    for workload in NAMED:
        if workload.name == text:
            on_cpu = workload.contrasts and device == "cpu"
            return replace(workload, precision="float32") if on_cpu else workload
    if not re.fullmatch(r"[1-9]\d*/[1-9]\d*:[1-9]\d*(-[1-9]\d*){2,}", text):
        names = ", ".join(workload.name for workload in NAMED)
        sys.exit(f"'{text}' is neither a shape such as 20000/32:85-100-50-10 nor one of {names}")
    rows, batch, *widths = map(int, re.split("[/:-]", text))
    return Workload(text, rows, batch, tuple(widths))


def pixels(workload: Workload) -> Any:
    np = importlib.import_module("numpy")
    shape = (workload.rows, workload.widths[0])
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def write_data(workload: Workload, folder: Path) -> Path:
    """Workloads with the same rows share a file."""
    path = folder / f"{workload.rows}-{workload.widths[0]}-{workload.classes}.h5"
    if not path.exists():
        with importlib.import_module("h5py").File(path, "w") as file:
            file["inputs"] = pixels(workload)
            file["targets"] = [row % workload.classes for row in range(workload.rows)]
            file["targets"].attrs["categories_0"] = [f"c{c}" for c in range(workload.classes)]
    return path


def torch_backpropagation(workload: Workload, x: Any) -> Callable[[Any], None]:
    torch = importlib.import_module("torch")
    layers = []
    for inputs, outputs in zip(workload.widths, workload.widths[1:]):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.Tanh()]
    network = torch.nn.Sequential(*layers[:-1])
    optimiser = torch.optim.SGD(network.parameters(), RATE, MOMENTUM, fused=True)
    labels = torch.arange(workload.rows) % workload.classes
    loss = torch.nn.functional.cross_entropy
    if workload.widths[-1] == 1:
        labels, loss = labels[:, None].float(), torch.nn.functional.binary_cross_entropy_with_logits

    def step(rows: Any) -> None:
        optimiser.zero_grad()
        with torch.autocast("cpu", enabled=workload.precision == "bfloat16"):
            value = loss(network(x.index_select(0, rows)), labels[rows])
        value.backward()
        optimiser.step()

    return step


def torch_contrast(workload: Workload, x: Any) -> Callable[[Any], None]:
    """As the yardstick's, with no momentum."""
    torch = importlib.import_module("torch")
    inputs, outputs = workload.widths[:2]
    matrix = (torch.rand(inputs, outputs) - 0.5) / 16
    visible, hidden = torch.zeros(inputs), torch.zeros(outputs)
    rate = RATE / workload.batch

    def step(rows: Any) -> None:
        v0 = x.index_select(0, rows)
        h0 = torch.addmm(hidden, v0, matrix).sigmoid_()
        v1 = torch.addmm(visible, torch.rand_like(h0).lt_(h0), matrix.T).sigmoid_()
        h1 = torch.addmm(hidden, v1, matrix).sigmoid_()
        matrix.addmm_(v0.T, h0, alpha=rate).addmm_(v1.T, h1, alpha=-rate)
        visible.add_((v0 - v1).sum(0), alpha=rate)
        hidden.add_((h0 - h1).sum(0), alpha=rate)

    return step


def time_torch(workload: Workload, folder: Path) -> float:
    torch = importlib.import_module("torch")
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    torch.set_flush_denormal(True)
    x = torch.from_numpy(pixels(workload)) / 255
    step = (torch_contrast if workload.contrasts else torch_backpropagation)(workload, x)

    def epoch() -> None:
        for rows in torch.randperm(workload.rows).split(workload.batch):
            step(rows)

    return 1e3 * float(import_yardstick(folder).median_seconds(epoch, 1))


def time_jax(workload: Workload, folder: Path) -> float:
    import_yardstick(folder)
    return float(importlib.import_module("other_peers").WORKLOADS[workload.yardstick_name]())


def peers_for(workload: Workload, options: argparse.Namespace) -> list[str]:
    able = {"torch": options.device == "cpu", "jax": workload.yardstick_name is not None}
    return [peer for peer in options.peers if able[peer]]


def time_marq(workload: Workload, data: Path, options: argparse.Namespace) -> float:
    arguments = ["--hidden", ",".join(map(str, workload.widths[1:-1])), "--scale", "minmax"]
    arguments += ["--batch", str(workload.batch), "--precision", workload.precision]
    if workload.contrasts:
        arguments += ["--target", "none", "--pretrain", f"cd:{options.epochs}"]
    else:
        arguments += ["--method", "sgd", "--iterations", str(options.epochs)]
        arguments += [
            "--rate",
            str(RATE),
            "--momentum",
            str(MOMENTUM),
            "--schedule",
            "constant",
        ]
    run = run_train(data, options, *arguments, *options.extra)
    epochs = run["iterations"]
    if epochs != options.epochs:
        raise RuntimeError(f"marq stopped after {epochs} epochs ({run['stop']})")
    return float(1e3 * run["train_seconds"] / epochs)


def measure(workload: Workload, data: Path, options: argparse.Namespace) -> Result:
    """The programs take turns, so that a busy spell hits all of them."""
    peers = peers_for(workload, options)
    times: dict[str, list[float]] = {name: [] for name in ["marq", *peers]}
    for repeat in range(options.repeats):
        times["marq"].append(time_marq(workload, data, options))
        for peer in peers if repeat == 0 or options.best else []:
            timer = time_torch if peer == "torch" else time_jax
            times[peer].append(in_child(timer, workload, options.yardstick))
    ms = {name: (min if options.best else statistics.median)(runs) for name, runs in times.items()}
    peers.sort(key=lambda peer: ms[peer])
    return {
        "workload": workload.name,
        "precision": workload.precision,
        "ms an epoch": f"{ms['marq']:.4g}",
        "peers' ms, best first": ", ".join(f"{peer} {ms[peer]:.4g}" for peer in peers) or "-",
        "ratio": f"{ms[peers[0]] / ms['marq']:.2f}" if peers else "-",
    }


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs="+", metavar="WORKLOAD")
    add("--epochs", type=int, metavar="N", help="marq's (default: 30 on a GPU, 2 on a CPU)")
    add("--no-peers", action="store_true", help="time marq alone")
    add(
        "--best", action="store_true", help="repeat the peers too, and take best times, not medians"
    )
    options = parse_comparison(parser, arguments)
    options.epochs = options.epochs or (30 if options.device == "gpu" else 2)
    options.peers = [] if options.no_peers else options.peers
    if not set(options.peers) <= {"torch", "jax"}:
        parser.error("--peers takes none, or some of torch, jax")
    return options


def main() -> int:
    options = parse_options(sys.argv[1:])
    if options.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    workloads = [parse_workload(text, options.device) for text in options.workloads]
    with tempfile.TemporaryDirectory() as folder:
        for index, workload in enumerate(workloads):
            row = measure(workload, write_data(workload, Path(folder)), options)
            if index == 0:
                print_row(row)
                print_row("---" for _ in row)
            print_row(row.values())
    return 0


if __name__ == "__main__":
    sys.exit(main())
