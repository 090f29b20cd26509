#!/usr/bin/env python3
"""Compares marq's Kohonen maps with the yardstick, MiniSom and Somoclu.

    som.py speed --yardstick DIR --device gpu [WORKLOAD ...]
    som.py quality --data DIR

A workload is online-SIDE (60,000 steps) or batch-SIDE (an epoch of 1,000,000 rows), with 100
uniform inputs. `quality` needs Hepta.lrn and mnist/t10k-images-idx3-ubyte.gz in its folder.
"""

from __future__ import annotations

import argparse
import gzip
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from lm import in_child

h5py = importlib.import_module("h5py")
np = importlib.import_module("numpy")

Array = Any
Size = tuple[int, int]

INPUTS = 100
ROWS = {"online": 60_000, "batch": 1_000_000}
WORKLOADS = ["online-25", "online-50", "online-100", "batch-50", "batch-100"]
# MiniSom's and Somoclu's time is proportional to the rows, so they get only these.
PACKAGE_ROWS = 2000
EPOCHS = 10


def som(marq: Path, data: Path, line: str) -> dict[str, Any]:
    command = [str(marq), "som", str(data), "--scale", "none", "--json", "--quiet", *line.split()]
    result: dict[str, Any] = json.loads(subprocess.check_output(command))
    return result


def save(rows: Array, path: Path) -> Path:
    with h5py.File(path, "w") as file:
        file["inputs"] = rows
    return path


def uniform(count: int) -> Array:
    return np.random.default_rng(0).random((count, INPUTS), dtype=np.float32)


def train_minisom(rows: Array, start: Array, size: Size, radius: float, epochs: int) -> Array:
    """Online, in the rows' order, with a rate from 0.5 to 0 and a radius down to 1."""
    peer = importlib.import_module("minisom").MiniSom(
        *size[::-1],
        rows.shape[1],
        sigma=radius,
        learning_rate=0.5,
        decay_function="linear_decay_to_zero",
        sigma_decay_function="linear_decay_to_one",
    )
    peer.get_weights()[:] = start.reshape(*size[::-1], -1)
    peer.train(rows, epochs * len(rows))
    return peer.get_weights().reshape(start.shape)


def train_somoclu(rows: Array, start: Array, size: Size, radius: float, epochs: int) -> Array:
    """Batch, with a whole Gaussian whose deviation falls to 1."""
    peer = importlib.import_module("somoclu").Somoclu(
        *size, initialcodebook=start.astype("f"), compactsupport=False, std_coeff=1
    )
    peer.train(rows.astype("f"), epochs, radius0=radius, radiusN=1)
    return peer.codebook.reshape(start.shape)


def time_package(mode: str, side: int) -> float:
    rows, start = uniform(PACKAGE_ROWS), uniform(side * side)
    train, epochs = (train_minisom, 1) if mode == "online" else (train_somoclu, 2)
    train(rows[:10], start, (side, side), side / 2, epochs)
    begin = time.perf_counter()
    train(rows, start, (side, side), side / 2, epochs)
    return 1e3 * (time.perf_counter() - begin) / epochs * ROWS[mode] / PACKAGE_ROWS


def time_yardstick(mode: str, side: int, options: argparse.Namespace) -> float:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(options.yardstick))
    peers = importlib.import_module("other_peers")
    with peers.jax.default_device(peers.jax.devices(options.device.replace("gpu", "cuda"))[0]):
        return float(peers.som_online(side) if mode == "online" else peers.som_batch("highest"))


def time_marq(mode: str, side: int, data: Path, options: argparse.Namespace) -> float:
    """A batch epoch's time is the mean over a whole run, since smooth maps take longest."""
    line = f"--map {side}x{side} --mode {mode} --device {options.device} --final-radius 1"
    if mode == "online":
        line += f" --iterations 1 --radius {side / 2} --rate 0.1 --final-rate {0.2 / side}"
    else:
        line += f" --iterations {options.epochs}"
    runs = [som(options.marq, data, line) for _ in range(options.repeats)]
    return float(statistics.median(1e3 * run["train_seconds"] / run["iterations"] for run in runs))


def speed(options: argparse.Namespace, folder: Path) -> None:
    for workload in options.workloads or WORKLOADS:
        mode, side = workload.split("-")[0], int(workload.split("-")[1])
        data = folder / f"{mode}.h5"
        if not data.exists():
            save(uniform(ROWS[mode]), data)
        peers = {}
        if options.yardstick and (mode == "online" or side == 100):
            peers["yardstick"] = in_child(time_yardstick, mode, side, options)
        if options.packages:
            peers["minisom" if mode == "online" else "somoclu"] = in_child(time_package, mode, side)
        ours = time_marq(mode, side, data, options)
        row = {"marq": ours, **peers, **({"ratio": min(peers.values()) / ours} if peers else {})}
        print(workload, json.dumps({name: round(ms, 2) for name, ms in row.items()}), flush=True)


def errors(rows: Array, codes: Array, width: int) -> Array:
    """The quantisation and topographic errors, on a flat rectangular grid."""
    squares = (rows**2).sum(1)[:, None] - 2 * rows @ codes.T + (codes.astype(float) ** 2).sum(1)
    y, x = np.divmod(np.argsort(squares, 1)[:, :2], width)
    torn = np.maximum(abs(np.diff(x)), abs(np.diff(y))) > 1
    return np.array([np.sqrt(squares.min(1).clip(0)).mean(), torn.mean()])


def contest(rows: Array, size: Size, seed: int, marq: Path, folder: Path) -> dict[str, Array]:
    """All share the start, the order of the rows and the schedule; then marq takes its own."""
    rows = np.random.default_rng(seed).permutation(rows)
    data, radius = save(rows, folder / "rows.h5"), max(size) / 4
    online_epochs = max(2, EPOCHS * 1000 // max(len(rows), 1000))

    def ours(line: str) -> Array:
        common = f"--map {size[0]}x{size[1]} --radius {radius} --final-radius 1 --seed {seed}"
        som(marq, data, f"{common} {line} --schedule linear -o {folder / 'map.h5'}")
        with h5py.File(folder / "map.h5") as file:
            return file["map/codes"][()]

    start = ours("--map-start rows --iterations 0")
    # MiniSom's last step comes one before the end of its schedule.
    left = 1 / (online_epochs * len(rows))
    online = f"--mode online --iterations {online_epochs} --rate 0.5 --final-rate {0.5 * left}"
    online += f" --final-radius {1 + (radius - 1) * left}"
    maps = {
        "batch, Somoclu": train_somoclu(rows, start, size, radius, EPOCHS),
        "batch, marq": ours(f"--iterations {EPOCHS} --map-start rows"),
        "batch, marq from components": ours(f"--iterations {EPOCHS}"),
        "online, MiniSom": train_minisom(rows, start, size, radius, online_epochs),
        "online, marq": ours(f"{online} --map-start rows --shuffle no"),
        "online, marq from components": ours(online),
    }
    return {name: errors(rows, codes, size[0]) for name, codes in maps.items()}


def quality(options: argparse.Namespace, folder: Path) -> None:
    images = gzip.decompress((options.data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    datasets = {
        "Hepta": (np.loadtxt(options.data / "Hepta.lrn", comments="%")[:, 1:], (12, 8), 10),
        "MNIST": (np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / 255, (15, 10), 3),
    }
    for title, (rows, size, seeds) in datasets.items():
        runs = [contest(rows, size, seed, options.marq, folder) for seed in range(seeds)]
        for name in runs[0]:
            distance, torn = np.mean([run[name] for run in runs], 0)
            print(f"{title} {name:30} quantisation {distance:.5f}  topographic {torn:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["speed", "quality"])
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--marq", type=Path, default=Path("build/marq"))
    parser.add_argument("--yardstick", type=Path, help="the folder of other_peers.py")
    parser.add_argument("--packages", action="store_true", help="time MiniSom and Somoclu too")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        (speed if options.task == "speed" else quality)(options, Path(folder))


if __name__ == "__main__":
    main()
