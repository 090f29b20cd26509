#!/usr/bin/env python3
"""Measures how marq scales on a machine or a cluster, and fits a cost model to that.

    jobs/scaling.py measure --ranks 16 -o cpus.json
    sbatch --nodes 4 --ntasks-per-node 4 --gpus-per-node 4 --time 30 \\
        jobs/scaling.py measure --device gpu --scale 50 -o gpus.json
    jobs/scaling.py report cpus.json
    jobs/scaling.py project gpus.json

The data is written to a temporary folder beside the results, which all hosts must see.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

WEAK_SHARE = 10  # a rank of a weak run has a tenth of a strong run's rows
INPUTS, MAP_NODES, EPOCH_STEPS, STATE_BYTES = 10, 2500, 50, 6500

Messages = Sequence[tuple[float, int]]


class Workload(NamedTuple):
    kind: str
    hidden: tuple[int, ...]
    rows: int
    iterations: int

    def arguments(self, rows: int) -> list[str]:
        if self.kind == "map":
            return ["som", "--map", "50x50", "--iterations", str(self.iterations)]
        method = {
            "normal": "--solver normal",
            "iterative": "--solver iterative",
            "rprop": "--method rprop",
            "adam": f"--method adam --batch {rows // EPOCH_STEPS}",
        }[self.kind]
        hidden = ",".join(map(str, self.hidden))
        options = f"--hidden {hidden} --iterations {self.iterations} --validation 0"
        return f"train {method} {options}".split()

    def layers(self) -> list[tuple[int, int]]:
        """Each layer's inputs, with the bias, and neurons."""
        widths = [INPUTS, *self.hidden, 1]
        return [(inputs + 1, neurons) for inputs, neurons in zip(widths, widths[1:])]

    def weights(self) -> int:
        return sum(inputs * neurons for inputs, neurons in self.layers())

    def matrix_entries(self) -> int:
        """Of J'J, packed as in kernels/pairs.h."""
        within = sum(i * (i + 1) * n * (n + 1) // 4 for i, n in self.layers())
        return within + (self.weights() ** 2 - sum((i * n) ** 2 for i, n in self.layers())) // 2


WORKLOADS = {
    "lm-small": Workload("normal", (25,), 2_000, 60),
    "lm-normal": Workload("normal", (25,), 200_000, 6),
    "lm-iterative": Workload("iterative", (32, 32), 100_000, 4),
    "rprop": Workload("rprop", (32, 32), 200_000, 15),
    "adam": Workload("adam", (256, 256), 100_000, 3),
    "map": Workload("map", (), 200_000, 6),
    "lm-deep": Workload("iterative", (64, 64), 100_000, 8),
}
TOO_SLOW_FOR_CPUS = "lm-deep"


def rank_counts(most: int) -> list[int]:
    return sorted({2**i for i in range(most.bit_length())} | {most})


def cases(options: argparse.Namespace) -> Iterator[tuple[str, str, int, int]]:
    for name in options.workloads:
        rows = max(round(WORKLOADS[name].rows * options.scale), WEAK_SHARE * EPOCH_STEPS)
        for ranks in rank_counts(options.ranks):
            yield name, "strong", ranks, rows
            yield name, "weak", ranks, rows // WEAK_SHARE * ranks


def output_of(command: Sequence[object]) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"status {done.returncode} from {shlex.join(words)}")
    return done.stdout


def run_case(options: argparse.Namespace, folder: str, name: str, ranks: int, rows: int) -> Any:
    data = Path(folder, f"{rows}.h5")
    if not data.exists():
        output_of([options.marq, "example", "friedman", "--rows", rows, "-o", data, "--quiet"])
    threads = ["--threads", options.threads] if options.threads else []
    command = [*shlex.split(options.launcher), "-n", ranks, options.marq]
    command += [*WORKLOADS[name].arguments(rows), data, "--device", options.device, *threads]
    result = json.loads(output_of([*command, "--json", "--quiet"]))
    kept = ("device_name", "iterations", "trials", "inner_iterations", "train_seconds", "time")
    return {key: result.get(key, 0) for key in kept} | {"hosts": result["layout"]["hosts"]}


def measure(options: argparse.Namespace) -> None:
    """Makes every run once, and then repeats them until the time is up."""
    started = time.monotonic()
    runs: list[Any] = []
    planned = list(cases(options))
    with tempfile.TemporaryDirectory(prefix="marq-scaling-", dir=options.output.parent) as folder:
        while len(runs) < len(planned) or time.monotonic() - started < options.seconds:
            name, series, ranks, rows = planned[len(runs) % len(planned)]
            run = run_case(options, folder, name, ranks, rows)
            runs.append({"workload": name, "series": series, "ranks": ranks, "rows": rows} | run)
            options.output.write_text(json.dumps(runs, indent=1) + "\n")
            print(f"{name}, {series}, {ranks} ranks: {run['train_seconds']:.3g} s", file=sys.stderr)


class Point(NamedTuple):
    """A run, with its seconds and counts for one iteration."""

    name: str
    series: str
    ranks: int
    rows: int
    total: float
    compute: float
    solving: float
    communication: float
    trials: float
    products: float

    def row_work(self) -> float:
        """The iterative solver's is in passes over the weights, as src/train/cost.c counts them."""
        iterative = WORKLOADS[self.name].kind == "iterative"
        return self.rows * (4 + self.trials + 5 * self.products if iterative else 1)

    def messages(self) -> tuple[Messages, Messages]:
        """An iteration's sums and its broadcasts: how many there are, of how many bytes."""
        work = WORKLOADS[self.name]
        vector, rounds, products = 8 * work.weights(), self.trials, self.products
        if work.kind == "map":
            return [(1, 8 * MAP_NODES * (INPUTS + 1)), (1, 16)], [(1, 4 * MAP_NODES * INPUTS)]
        if work.kind == "adam":
            return [(EPOCH_STEPS, 4 * i * n) for i, n in work.layers()] + [(2, 32)], []
        if work.kind == "rprop":
            return [(1, vector), (1, 16)], [(1, STATE_BYTES + vector)]
        sums = [(1, 8 * work.matrix_entries()), (2 * rounds + products, 32), (products, vector)]
        aims = products + rounds if products else 0
        return sums, [(2 * rounds, 2 * vector), (rounds + aims, STATE_BYTES), (aims, vector)]

    def traffic(self) -> tuple[float, float]:
        """Messages that a rank waits for in turn, and the bytes that it sends."""
        sums, broadcasts = self.messages()
        phases = [*sums, *sums, *broadcasts]
        return (
            math.log2(self.ranks) * sum(count for count, _ in phases),
            (1 - 1 / self.ranks) * sum(count * size for count, size in phases),
        )


def point_of(run: Any) -> Point:
    parts = [run["time"][part] for part in ("compute", "solving", "communication")]
    figures = [run["train_seconds"], *parts, run["trials"] or run["iterations"]]
    each = [figure / run["iterations"] for figure in [*figures, run["inner_iterations"]]]
    return Point(run["workload"], run["series"], run["ranks"], run["rows"], *each)


def read_points(path: Path) -> list[Point]:
    """The median run of each case; of two, the faster."""
    repeats: dict[tuple[str, str, int], list[Point]] = {}
    for point in map(point_of, json.loads(path.read_text())):
        repeats.setdefault(point[:3], []).append(point)
    return [sorted(runs)[(len(runs) - 1) // 2] for runs in repeats.values()]


class Costs(NamedTuple):
    """A workload's seconds on one rank."""

    row: float  # for a unit of Point.row_work
    shared: float  # the iterative solver's sample, whose size does not follow the rows
    repeated: float  # what else the compute takes with no rows
    solving: float  # for a trial
    sample: Point

    def parallel(self, point: Point) -> float:
        return (self.row * point.row_work() + self.shared) / point.ranks

    def serial(self, point: Point) -> float:
        return self.repeated + self.solving * point.trials


def fit_costs(points: list[Point], name: str) -> Costs:
    """From its two runs on one rank."""
    weak, strong = sorted((p for p in points if (p.name, p.ranks) == (name, 1)), key=lambda p: p[3])
    slope = (strong.compute - weak.compute) / (strong.row_work() - weak.row_work())
    fixed = min(max(0, strong.compute - slope * strong.row_work()), strong.compute)
    shared = fixed if WORKLOADS[name].kind == "iterative" else 0
    row = (strong.compute - fixed) / strong.row_work()
    return Costs(row, shared, fixed - shared, strong.solving / strong.trials, strong)


class Model(NamedTuple):
    costs: dict[str, Costs]
    crowding: dict[int, float]  # how much slower a rank works among this many
    link: list[float]  # seconds a message, seconds a byte, and waiting for each second of work

    def work(self, point: Point) -> float:
        costs = self.costs[point.name]
        return self.crowding.get(point.ranks, 1) * (costs.parallel(point) + costs.serial(point))

    def terms(self, point: Point) -> list[float]:
        return [*point.traffic(), math.log2(point.ranks) * self.work(point)]

    def communication(self, point: Point) -> float:
        return sum(a * b for a, b in zip(self.link, self.terms(point)))

    def seconds(self, point: Point) -> float:
        return self.work(point) + self.communication(point)

    def speed_up(self, name: str, rows: int, ranks: int, before: int = 1) -> float:
        point = self.costs[name].sample._replace(rows=rows, ranks=ranks)
        return self.seconds(point._replace(ranks=before)) / self.seconds(point)

    def least_rows(self, name: str, ranks: int, speed_up: float, before: int = 1) -> str:
        """To two digits, from which `ranks` are that many times as fast as `before`."""
        sizes = (digits * 10**power for power in range(10) for digits in range(10, 100))
        enough = (rows for rows in sizes if self.speed_up(name, rows, ranks, before) >= speed_up)
        rows = next(enough, None)
        return "never" if rows is None else "any" if rows == 10 else f"{rows:,}"


def nonnegative_fit(rows: list[list[float]]) -> list[float]:
    """The factors, none below 0, that bring each row's sum nearest to its last entry."""
    factors = [0.0] * (len(rows[0]) - 1)
    for step in range(3000):
        k = step % len(factors)
        pull = sum(row[k] * (row[-1] - sum(a * b for a, b in zip(factors, row))) for row in rows)
        factors[k] = max(0, factors[k] + pull / sum(row[k] ** 2 for row in rows))
    return factors


def fit_alone(points: list[Point]) -> Model:
    names = dict.fromkeys(point.name for point in points)
    return Model({name: fit_costs(points, name) for name in names}, {}, [0, 0, 0])


def fit_model(points: list[Point]) -> Model:
    """It sees no strong run on several ranks, so those can check it."""
    alone = fit_alone(points)
    weak = [point for point in points if point.series == "weak" and point.ranks > 1]
    if not weak:
        sys.exit("there is no run on several ranks to report; `project` needs none")
    crowding = {
        ranks: statistics.median(
            (p.compute + p.solving) / alone.work(p) for p in weak if p.ranks == ranks
        )
        for ranks in sorted({point.ranks for point in weak})
    }
    model = alone._replace(crowding=crowding)
    rows = [[term / p.total for term in [*model.terms(p), p.communication]] for p in weak]
    return model._replace(link=nonnegative_fit(rows))


def print_table(title: str, header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")


def ms(seconds: float) -> str:
    return f"{1000 * seconds:.3g}" if seconds < 0.9995 else f"{1000 * seconds:,.0f}"


def print_series(points: list[Point], series: str, title: str) -> None:
    rows = []
    for alone in (p for p in points if (p.series, p.ranks) == (series, 1)):
        runs = [p for p in points if p[:2] == alone[:2]]
        cells = [f"{ms(p.total)} ({alone.total / p.total:.2f})" for p in runs[1:]]
        rows.append([alone.name, f"{alone.rows:,}", ms(alone.total), *cells])
    print_table(title, ["Workload", "Rows", *sorted({point.ranks for point in points})], rows)


def print_check(model: Model, points: list[Point]) -> None:
    strong = [point for point in points if point.series == "strong" and point.ranks > 1]
    misses = {point: model.seconds(point) / point.total - 1 for point in strong}
    rows = [
        [name, *(f"{miss:+.0%}" for point, miss in misses.items() if point.name == name)]
        for name in model.costs
    ]
    title = "The model's error on the strong runs, which it was not fitted to:"
    print_table(title, ["Workload", *model.crowding], rows)
    sizes = [abs(miss) for miss in misses.values()]
    print(f"\nThe median is {statistics.median(sizes):.0%}, and the largest {max(sizes):.0%}.")


def report(options: argparse.Namespace) -> None:
    points = read_points(options.results)
    model, most = fit_model(points), max(point.ranks for point in points)
    print_series(points, "strong", "Strong scaling by ranks: ms an iteration (speed-up).")
    print_series(points, "weak", "Weak scaling, with rows for each rank: ms (efficiency).")
    widest = [p for p in points if (p.series, p.ranks) == ("strong", most)]
    rows = [[p.name, ms(p.compute), ms(p.solving), ms(p.communication)] for p in widest]
    header = ["Workload", "Compute", "Solving", "Communication"]
    print_table(f"The strong runs on {most} ranks: ms an iteration.", header, rows)
    message, byte, waiting = model.link
    print(
        f"\nThe model: {1e6 * message:.2g} us a message, {1e9 * byte:.2g} ns a byte, and waits of "
        f"{waiting:.1%} of the work for each doubling of the ranks. Crowding, by ranks: "
        + ", ".join(f"{ranks}: {factor:.2f}" for ranks, factor in model.crowding.items())
    )
    print_check(model, points)
    half = sorted({1, *model.crowding})[-2]
    rows = [
        [name, ms(costs.serial(costs.sample)), model.least_rows(name, most, 1)]
        + [model.least_rows(name, most, 1, half), model.least_rows(name, most, most / 2)]
        for name, costs in model.costs.items()
    ]
    header = ["Workload", "Serial part, ms", "beat 1", f"beat {half}", "are half efficient"]
    print_table(f"By the model, the rows from which {most} ranks:", header, rows)


def project(options: argparse.Namespace) -> None:
    alone = fit_alone(read_points(options.results))
    models = {}
    for ranks in options.to:
        latency, bandwidth = options.inside if ranks <= options.per_host else options.between
        models[ranks] = alone._replace(link=[1e-6 * latency, 1e-9 / bandwidth, options.waiting])
    times, limits = [], []
    for name, costs in alone.costs.items():
        for rows in (costs.sample.rows, options.rows):
            point = costs.sample._replace(rows=rows)
            cells = [
                f"{ms(model.seconds(point._replace(ranks=n)))} "
                f"({model.speed_up(name, rows, n):.1f})"
                for n, model in models.items()
            ]
            times.append([name, f"{rows:,}", ms(alone.seconds(point)), *cells])
        cells = [
            f"{model.least_rows(name, n, 1)}; {model.least_rows(name, n, n / 2)}"
            for n, model in models.items()
        ]
        limits.append([name, ms(costs.serial(costs.sample)), *cells])
    title = "A PROJECTION from runs on one rank and assumed links: ms an iteration (speed-up)."
    print_table(title, ["Workload", "Rows", 1, *models], times)
    title = "The rows from which these ranks would beat one; and be half efficient."
    print_table(title, ["Workload", "Serial part, ms", *models], limits)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_measuring_options(parser: argparse.ArgumentParser) -> None:
    slurm = "SLURM_JOB_ID" in os.environ
    launcher = "srun --mpi=pmix --kill-on-bad-exit" if slurm else "mpirun"
    if slurm and "SLURM_CPUS_PER_TASK" in os.environ:
        launcher += " --cpus-per-task " + os.environ["SLURM_CPUS_PER_TASK"]
    marq = os.environ.get("MARQ") or shutil.which("marq") or "build/marq"
    ranks = os.environ.get("SLURM_NTASKS", len(os.sched_getaffinity(0)))
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="for the raw results, as JSON")
    add("--ranks", type=positive, default=ranks, help="the most (default: %(default)s)")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--threads", type=int, default=0 if slurm else 1, help="0: all of a rank's cores")
    add("--scale", type=float, default=1, help="multiplies the rows; GPUs need 20 or more")
    add("--seconds", type=float, default=0, help="repeat the runs for this long")
    add("--workloads", nargs="+", choices=list(WORKLOADS))
    add("--launcher", default=launcher, help="before -n RANKS (default: %(default)s)")
    add("--marq", default=marq, help="the program (default: %(default)s)")


def add_projecting_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", type=positive, nargs="+", default=[8, 64, 512], metavar="RANKS")
    add("--rows", type=positive, default=100_000_000, help="besides those that were measured")
    add("--per-host", type=positive, default=8, metavar="RANKS")
    add("--inside", type=float, nargs=2, default=[4, 200], metavar=("US", "GB/S"), help="a host")
    add("--between", type=float, nargs=2, default=[8, 40], metavar=("US", "GB/S"), help="hosts")
    add("--waiting", type=float, default=0.01, help="share of the work, for each doubling")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    add_measuring_options(steps.add_parser("measure", help="run marq on 1, 2, 4, ... ranks"))
    reporting = steps.add_parser("report", help="show the results, and fit and check the model")
    projecting = steps.add_parser("project", help="apply the model to ranks that were not run")
    add_projecting_options(projecting)
    for step in (reporting, projecting):
        step.add_argument("results", type=Path)
    options = parser.parse_args()
    if options.step == "measure" and not options.workloads:
        slow = TOO_SLOW_FOR_CPUS if options.device == "cpu" else None
        options.workloads = [name for name in WORKLOADS if name != slow]
    try:
        {"measure": measure, "report": report, "project": project}[options.step](options)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
