#!/usr/bin/env python3
"""Times marq's Levenberg-Marquardt against the peers in a yardstick folder, on the same data.

A workload is one of the yardstick's names, or a shape such as 300000:8-32-32-1 (rows:widths).
Options after `--` go to `marq train`:

    lm.py --yardstick DIR --device gpu ripley 300000:8-32-32-1 -- --solver normal
"""

from __future__ import annotations

import argparse
import importlib
import json
import multiprocessing
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
Result = dict[str, Any]

SEEDS = 5
PROGRESS_ITERATIONS = 30
PROGRESS_MARGIN = 1.10
# Below this many multiplications in the normal matrix, an iteration is short.
SMALL_WORK = 5e9


def import_yardstick(folder: Path) -> ModuleType:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(folder))
    return importlib.import_module("lm_peers")


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    widths: tuple[int, ...]
    weights: int
    peer_iterations: int | None = None

    @property
    def residuals(self) -> int:
        return self.rows * self.widths[-1]

    @property
    def small(self) -> bool:
        return self.residuals * self.weights * min(self.residuals, self.weights) < SMALL_WORK

    @property
    def exact_solver(self) -> str:
        return "dual" if self.residuals < self.weights else "normal"


def parse_workload(text: str, yardstick: ModuleType) -> Workload:
    if text in yardstick.WORKLOADS:
        rows, widths, iterations = yardstick.WORKLOADS[text]
    elif re.fullmatch(r"[1-9]\d*:[1-9]\d*(-[1-9]\d*){2,}", text):
        rows, *widths = map(int, re.split("[:-]", text))
        iterations = None
    else:
        names = ", ".join(yardstick.WORKLOADS)
        sys.exit(f"'{text}' is neither a shape such as 300000:8-32-32-1 nor one of {names}")
    return Workload(text, rows, tuple(widths), yardstick.weight_count(widths), iterations)


@contextmanager
def dataset(workload: Workload, yardstick: ModuleType) -> Iterator[Path]:
    """The very rows that the peers get."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.h5")
        yardstick.write_dataset(data, *yardstick.problem(workload.rows, workload.widths)[:2])
        yield data


def in_child(function: Callable[..., T], *arguments: object) -> T:
    """A peer keeps its threads and GPU memory until its process ends."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_peer(peer: str, workload: Workload, options: argparse.Namespace) -> float:
    yardstick = import_yardstick(options.yardstick)
    iterations = workload.peer_iterations or (200 if workload.small else 3)
    # Small workloads keep their count: a short run would cost the peers their CUDA graph.
    if options.peer_iterations and not workload.small:
        iterations = min(iterations, options.peer_iterations)
    data = yardstick.problem(workload.rows, workload.widths)
    device = "cuda" if options.device == "gpu" else "cpu"
    return 1e3 * float(yardstick.PEERS[peer](*data, workload.widths, iterations, device))


def time_peers(
    timer: Callable[..., float], workload: Workload, options: argparse.Namespace
) -> dict[str, float]:
    """Milliseconds an iteration, of each peer that could run the workload."""
    times = {}
    for peer in options.peers:
        try:
            times[peer] = in_child(timer, peer, workload, options)
        except (MemoryError, RuntimeError) as error:
            print(f"{peer} failed on {workload.name}: {str(error)[:200]}", file=sys.stderr)
    return times


def run_train(data: Path, options: argparse.Namespace, *arguments: str) -> Result:
    """marq's JSON, and the whole process's seconds as `wall`."""
    command = [str(options.marq), "train", str(data), "-o", str(data.with_name("model.h5"))]
    command += ["--validation", "0", "--device", options.device, "--json", *arguments]
    begin = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    wall = time.perf_counter() - begin
    if done.returncode != 0:
        raise RuntimeError(f"marq ended with status {done.returncode}: {done.stderr.strip()}")
    return {**json.loads(done.stdout), "wall": wall}


def train(workload: Workload, data: Path, options: argparse.Namespace, *extra: str) -> Result:
    hidden = ",".join(map(str, workload.widths[1:-1]))
    result = run_train(data, options, "--hidden", hidden, *options.extra, *extra)
    if result["iterations"] == 0:
        raise RuntimeError(f"marq made no iteration (stop: {result['stop']})")
    return result


def milliseconds(run: Result) -> float:
    return float(1e3 * run["train_seconds"] / run["iterations"])


def median_run(workload: Workload, data: Path, options: argparse.Namespace, *extra: str) -> Result:
    runs = [train(workload, data, options, *extra) for _ in range(options.repeats)]
    wall = statistics.median(run["wall"] for run in runs)
    return {**sorted(runs, key=milliseconds)[len(runs) // 2], "wall": wall}


def compare(run: Result, peers: dict[str, float]) -> Result:
    ranked = sorted(peers, key=lambda peer: peers[peer])
    return {
        "peers' ms, best first": ", ".join(f"{peer} {peers[peer]:.4g}" for peer in ranked) or "-",
        "ratio": f"{peers[ranked[0]] / milliseconds(run):.2f}" if peers else "-",
        "process s": f"{run['wall']:.2f}",
    }


def speed_row(workload: Workload, data: Path, options: argparse.Namespace) -> tuple[Result, bool]:
    peers = time_peers(time_peer, workload, options)
    iterations = options.iterations or (200 if workload.small else 30)
    run = median_run(workload, data, options, "--iterations", str(iterations))
    row = {
        "solver": run["solver"],
        "iterations": run["iterations"],
        "ms an iteration": f"{milliseconds(run):.4g}",
        "trials an iteration": f"{run['trials'] / run['iterations']:.2f}",
        "inner an iteration": f"{run['inner_iterations'] / run['iterations']:.1f}",
        **compare(run, peers),
    }
    return row, len(peers) == len(options.peers)


def progress_row(
    workload: Workload, data: Path, options: argparse.Namespace
) -> tuple[Result, bool]:
    def median_loss(*extra: str) -> tuple[float, str]:
        extra += ("--iterations", str(options.iterations or PROGRESS_ITERATIONS))
        runs = [train(workload, data, options, "--seed", str(s), *extra) for s in range(SEEDS)]
        return statistics.median(run["train"]["rmse"] ** 2 for run in runs), runs[0]["solver"]

    loss, solver = median_loss()
    exact = workload.exact_solver
    exact_loss = loss if solver == exact else median_loss("--solver", exact)[0]
    equal = loss <= PROGRESS_MARGIN * exact_loss
    row = {
        "solver": solver,
        "loss": f"{loss:.4g}",
        "exact solver": exact,
        "its loss": f"{exact_loss:.4g}",
        "ratio": f"{loss / exact_loss:.3f}" if exact_loss > 0 else "-",
        "equal progress": "yes" if equal else "NO",
    }
    return row, equal


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def parse_comparison(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> argparse.Namespace:
    """Adds the options of any comparison with peers, and parses them all."""
    add = parser.add_argument
    add("--yardstick", type=Path, required=True, metavar="DIR", help="holds lm_peers.py")
    add("--marq", default="build/marq", metavar="PATH", help="default: %(default)s")
    add("--device", choices=["cpu", "gpu"], default="cpu", help="default: %(default)s")
    add("--peers", default="torch,jax", help="a list, or none (default: %(default)s)")
    add("--repeats", type=int, default=3, metavar="N", help="marq's runs (default: %(default)s)")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_intermixed_args(arguments[:split])
    options.extra = arguments[split + 1 :]
    options.peers = [] if options.peers == "none" else options.peers.split(",")
    if not (options.yardstick / "lm_peers.py").is_file():
        parser.error(f"there is no lm_peers.py in {options.yardstick}")
    if not shutil.which(options.marq):
        parser.error(f"{options.marq} is not a program: build marq, or name it with --marq")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def make_parser(description: str | None, workloads: str = "+") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("workloads", nargs=workloads, metavar="WORKLOAD")
    add("--iterations", type=int, metavar="N", help="marq's (default: by the workload's size)")
    add("--peer-iterations", type=int, metavar="N", help="the most to time on a large workload")
    return parser


def measure(
    workload: Workload, yardstick: ModuleType, options: argparse.Namespace
) -> tuple[Result, bool]:
    """A row of the table, and whether all went well."""
    with dataset(workload, yardstick) as data:
        return (progress_row if options.progress else speed_row)(workload, data, options)


def print_table(
    measure: Callable[..., tuple[Result, bool]], peers: Iterable[str], options: argparse.Namespace
) -> int:
    """A row for each workload. Returns the exit status."""
    yardstick = import_yardstick(options.yardstick)
    if not set(options.peers) <= set(peers):
        sys.exit(f"--peers takes none, or some of {', '.join(peers)}")
    failed = headed = False
    for workload in [parse_workload(text, yardstick) for text in options.workloads]:
        try:
            row, sound = measure(workload, yardstick, options)
        except RuntimeError as error:
            print(f"{workload.name}: {error}", file=sys.stderr)
            failed = True
            continue
        network = "-".join(map(str, workload.widths))
        row = {"workload": workload.name, "rows": workload.rows, "network": network, **row}
        if not headed:
            print_row(row)
            print_row("---" for _ in row)
            headed = True
        print_row(row.values())
        failed |= not sound
    return int(failed)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--progress", action="store_true", help="compare losses with the exact solver's instead"
    )
    options = parse_comparison(parser, sys.argv[1:])
    return print_table(measure, import_yardstick(options.yardstick).PEERS, options)


if __name__ == "__main__":
    sys.exit(main())
