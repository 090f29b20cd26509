#!/usr/bin/env python3
"""Times how long marq and published trainers take to reach a held-out error on real data.

    held_out.py --data DIR [--marq PATH] [--trainers NAME,...] [DATASET...]

All get the same standardised rows, tanh layers and one thread, and otherwise their defaults. Times
are seconds of training alone, as medians over the seeds. A dash means that the error was not
reached within the limit.
"""

from __future__ import annotations

import argparse
import ctypes
import importlib
import itertools
import json
import math
import os
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fann import open_fann, training_rows
from lm import print_row
from numpy.typing import NDArray

Table = NDArray[np.float64]
# The seconds so far and the held-out error, after each iteration.
Progress = Iterator[tuple[float, float]]


@dataclass(frozen=True)
class Dataset:
    file: str
    hidden: tuple[int, ...]
    goal: float  # the RMSE, or the share of wrong classes
    classify: bool = False
    delimiter: str | None = ","
    header: int = 0


DATASETS = {
    "airfoil": Dataset("airfoil_self_noise.dat", (20, 20), 2.0, delimiter=None),
    "concrete": Dataset("concrete.csv", (20,), 5.5, header=1),
    "kin8nm": Dataset("kin8nm.txt", (20, 20), 0.075, delimiter=None),
    "power": Dataset("Folds5x2_pp.csv", (20,), 4.1, header=1),
    "magic": Dataset("magic04.data", (25,), 0.135, classify=True),
    "poker": Dataset("poker-hand-training-true.data", (100, 50), 0.1, classify=True),
}


class Task:
    """A fifth of the rows are held out, whatever the seed. Classes are one-hot."""

    def __init__(self, dataset: Dataset, options: argparse.Namespace) -> None:
        path = options.data / dataset.file
        cells = np.loadtxt(path, str, delimiter=dataset.delimiter, skiprows=dataset.header)
        cells = np.random.default_rng(0).permutation(cells)
        x, cut = cells[:, :-1].astype(float), len(cells) // 5
        x = (x - x[cut:].mean(0)) / x[cut:].std(0)
        if dataset.classify:
            y = (cells[:, -1:] == np.unique(cells[:, -1])).astype(float)
        else:
            y = cells[:, -1:].astype(float)
            self.spread = float(y[cut:].std())
            y = (y - y[cut:].mean()) / self.spread
        self.x, self.y, self.held_x, self.held_y = x[cut:], y[cut:], x[:cut], y[:cut]
        self.widths = (x.shape[1], *dataset.hidden, y.shape[1])
        self.dataset, self.options = dataset, options

    def labels(self, y: Table) -> NDArray[Any]:
        return np.asarray(y.argmax(1) if self.dataset.classify else y[:, 0])

    def error(self, labels: NDArray[Any]) -> float:
        misses = labels - self.labels(self.held_y)
        if self.dataset.classify:
            return float(np.mean(misses != 0))
        return self.spread * float(np.sqrt(np.mean(misses**2)))

    def follow(self, step: Callable[[], object], predict: Callable[[], NDArray[Any]]) -> Progress:
        seconds = 0.0
        while True:
            start = time.process_time()
            step()
            seconds += time.process_time() - start
            yield seconds, self.error(predict())


def ladder() -> Iterator[int]:
    """Counts of iterations, for the trainers that must start afresh for each."""
    return (round(1.5**rung) for rung in itertools.count(1))


def marq(method: str, task: Task, seed: int) -> Progress:
    h5py = importlib.import_module("h5py")
    with tempfile.TemporaryDirectory() as folder:
        for name, x, y in ("train", task.x, task.y), ("test", task.held_x, task.held_y):
            with h5py.File(Path(folder, name), "w") as file:
                file.update(inputs=x, targets=task.labels(y))
        line = f"""train train --test test --validation 0 --device cpu --threads 1 --json --quiet
            --method {method} --seed {seed} --hidden {",".join(map(str, task.dataset.hidden))}
            --task {"classify" if task.dataset.classify else "regress"}"""
        for iterations in ladder():
            words = [task.options.marq.resolve(), *line.split(), "--iterations", str(iterations)]
            result = json.loads(subprocess.check_output(words, cwd=folder))
            scores = result["test"]
            error = (
                1 - scores["accuracy"] if task.dataset.classify else scores["rmse"] * task.spread
            )
            yield result["train_seconds"], error


def scikit(solver: str, task: Task, seed: int) -> Progress:
    networks = importlib.import_module("sklearn.neural_network")
    kind = networks.MLPClassifier if task.dataset.classify else networks.MLPRegressor
    model = kind(hidden_layer_sizes=task.dataset.hidden, activation="tanh", solver=solver)
    model.set_params(random_state=np.random.RandomState(seed) if solver == "adam" else seed, tol=0)
    y, predict = task.labels(task.y), partial(model.predict, task.held_x)
    if solver == "adam":
        classes = {"classes": np.unique(y)} if task.dataset.classify else {}
        yield from task.follow(partial(model.partial_fit, task.x, y, **classes), predict)
    for iterations in ladder():
        model.set_params(max_iter=iterations, max_fun=10 * iterations)
        yield next(task.follow(partial(model.fit, task.x, y), predict))
        if model.n_iter_ < iterations:
            return


def pytorch(method: str, task: Task, seed: int) -> Progress:
    """In float32. Adam has scikit-learn's batches of 200, and L-BFGS a line search."""
    torch = importlib.import_module("torch")
    torch.manual_seed(seed)
    nn, classify = torch.nn, task.dataset.classify
    layers = [f for pair in itertools.pairwise(task.widths) for f in (nn.Linear(*pair), nn.Tanh())]
    model = nn.Sequential(*layers[:-1])
    x, held_x = (torch.tensor(rows).float() for rows in (task.x, task.held_x))
    y = torch.tensor(task.labels(task.y)) if classify else torch.tensor(task.y).float()
    kind = "CrossEntropyLoss" if classify else "MSELoss"
    criterion = getattr(nn, kind)()

    def descend(rows: object = slice(None)) -> object:
        model.zero_grad()
        loss = criterion(model(x[rows]), y[rows])
        loss.backward()
        return loss

    if method == "adam":
        adam = torch.optim.Adam(model.parameters(), fused=True)

        def step() -> None:
            for rows in torch.randperm(len(x)).split(200):
                adam.step(partial(descend, rows))
    elif method == "lbfgs":
        lbfgs = torch.optim.LBFGS(model.parameters(), line_search_fn="strong_wolfe")
        step = partial(lbfgs.step, descend)
    else:
        package = importlib.import_module("torch_levenberg_marquardt")
        trainer = package.training.LevenbergMarquardtModule(
            model, getattr(package.loss, kind)(), solve_method="solve"
        )
        step = partial(trainer.training_step, x, y)
    return task.follow(step, lambda: task.labels(model(held_x).detach().numpy()))


def fann(task: Task, seed: int) -> Progress:
    """Its default Rprop."""
    library, network = open_fann(task.widths)
    ctypes.CDLL(None).srand(seed + 1)
    library.fann_randomize_weights(network, ctypes.c_double(-0.1), ctypes.c_double(0.1))
    library.fann_run.restype = ctypes.POINTER(ctypes.c_double)

    def predict() -> NDArray[Any]:
        runs = (library.fann_run(network, ctypes.c_void_p(row.ctypes.data)) for row in task.held_x)
        return task.labels(np.array([run[: task.widths[-1]] for run in runs]))

    rows = training_rows(library, task.x, task.y)
    return task.follow(
        partial(library.fann_train_on_data, network, rows, 10, 0, ctypes.c_float(0)), predict
    )


TRAINERS: dict[str, Callable[[Task, int], Progress]] = {
    "marq-lm": partial(marq, "lm"),
    "marq-adam": partial(marq, "adam"),
    "sklearn-adam": partial(scikit, "adam"),
    "sklearn-lbfgs": partial(scikit, "lbfgs"),
    "torch-adam": partial(pytorch, "adam"),
    "torch-lbfgs": partial(pytorch, "lbfgs"),
    "torch-lm": partial(pytorch, "lm"),
    "fann": fann,
}


def seconds_to_goal(task: Task, progress: Progress) -> float:
    for seconds, error in itertools.islice(progress, 100_000):
        if seconds > task.options.limit:
            break
        if error <= task.dataset.goal:
            return seconds
    return math.inf


def median_cell(task: Task, trainer: str) -> str:
    times: list[float] = []
    for seed in range(task.options.seeds):
        times.append(seconds_to_goal(task, TRAINERS[trainer](task, seed)))
        if 2 * times.count(math.inf) >= task.options.seeds:
            return "-"
    return f"{statistics.median(times):.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--marq", type=Path, default=Path("build/marq"))
    parser.add_argument("--trainers", default=",".join(TRAINERS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=10, help="seconds (default: %(default)s)")
    parser.add_argument("datasets", nargs="*", default=list(DATASETS))
    options = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1, so that the peers have one thread")
    warnings.simplefilter("ignore")
    trainers = options.trainers.split(",")
    print_row(["data", *trainers])
    for name in options.datasets:
        task = Task(DATASETS[name], options)
        print_row([name, *(median_cell(task, trainer) for trainer in trainers)])


if __name__ == "__main__":
    main()
