#!/usr/bin/env python3
"""Times prediction: single rows against FANN, arrays against onnxruntime, and the command.

A shape is the widths and perhaps an activation, such as 10-25-1 or 784-800-10:relu. Every peer runs
the same weights, and its results are checked. FANN and the bare ONNX layers are spared the scaling
and the missing values, which marq and its exported graph deal with.
Times are the best of a few rounds: of the CPU on one thread, else of the wall.

    predict.py build --threads 1 16
    predict.py build --only rows --shapes 6-12-2
"""

from __future__ import annotations

import argparse
import ctypes
import ctypes.util
import importlib
import re
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
h5py = importlib.import_module("h5py")

SHAPES = {
    "rows": "2-2-1 2-4-1 3-6-1 4-8-3 21-5-3 10-25-1 16-64-64-1 100-200-10 784-800-10",
    "arrays": "3-6-1:relu 10-25-1 10-25-1:relu 40-128-128-5:relu 784-800-800-10:relu",
    "command": "10-25-1 784-800-800-10:relu",
}
FANN_LINEAR, FANN_TANH = 0, 5
ROUNDS = 5
MOST_CELLS = 10_000_000  # in one layer, over all rows


@dataclass
class Bench:
    build: Path
    folder: Path
    driver: ctypes.CDLL
    threads: list[int]
    devices: list[str]

    def marq(self, *words: object) -> None:
        line = [str(word) for word in (self.build / "marq", *words, "--quiet")]
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


class Network:
    """Seeded weights in a model file, which the driver has open."""

    def __init__(self, bench: Bench, shape: str) -> None:
        widths, _, activation = shape.partition(":")
        self.widths = [int(width) for width in widths.split("-")]
        self.activation = activation or "tanh"
        self.path, data = bench.folder / "model.h5", bench.folder / "data.h5"
        with h5py.File(data, "w") as file:
            file.update(inputs=self.inputs(8), targets=np.eye(8, self.widths[-1]) + np.c_[:8])
        hidden = ",".join(map(str, self.widths[1:-1])) or "none"
        options = "--method adam --iterations 0 --scale none --scale-targets none --device cpu"
        shaping = ["--hidden", hidden, "--activation", self.activation]
        bench.marq("train", data, *shaping, *options.split(), "-o", self.path)
        with h5py.File(self.path) as file:
            groups = [file[f"layers/{n}"] for n in range(1, len(self.widths))]
            self.layers = [(group["weights"][()], group["bias"][()]) for group in groups]
        assert bench.driver.driver_open(bytes(self.path)) == 0

    def inputs(self, rows: int) -> Table:
        return np.random.default_rng(0).normal(size=(rows, self.widths[0]))

    def rows_for(self, work: float) -> int:
        return int(work / sum(weights.size + 32 * len(weights) for weights, _ in self.layers)) + 1


def best_seconds(runs: list[Callable[[], object]], threads: int = 1) -> list[float]:
    """One thread's runs take turns. A pool spins for a while after its work, so several do not."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    order = list(range(len(runs))) * ROUNDS
    best = [np.inf] * len(runs)
    for index in order if threads == 1 else sorted(order):
        if threads > 1 and best[index] == np.inf:
            time.sleep(0.2)
        start = clock()
        runs[index]()
        best[index] = min(best[index], clock() - start)
    return best


def address(array: NDArray[np.generic]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def check(outputs: list[Table], tolerances: list[float]) -> None:
    for output, tolerance in zip(outputs[1:], tolerances, strict=True):
        assert np.abs(output - outputs[0]).max() <= tolerance * np.abs(outputs[0]).max()


def open_fann(bench: Bench, network: Network, kind: str) -> tuple[object, ctypes.c_void_p]:
    """Through FANN's own file, because its functions take quadratic time to set weights."""
    fann = ctypes.CDLL(ctypes.util.find_library(f"{kind}fann") or f"lib{kind}fann.so")
    fann.fann_create_standard_array.restype = fann.fann_create_from_file.restype = ctypes.c_void_p
    widths = (ctypes.c_uint * len(network.widths))(*network.widths)
    blank = ctypes.c_void_p(fann.fann_create_standard_array(len(widths), widths))
    fann.fann_set_activation_function_hidden(blank, FANN_TANH)
    fann.fann_set_activation_function_output(blank, FANN_LINEAR)
    one = (ctypes.c_float if kind == "float" else ctypes.c_double)(1)
    fann.fann_set_activation_steepness_hidden(blank, one)
    fann.fann_set_activation_steepness_output(blank, one)
    path = bench.folder / "fann.net"
    fann.fann_save(blank, bytes(path))
    fann.fann_destroy(blank)
    head, mark, links = path.read_text().rpartition("=")
    weights = iter(np.concatenate([np.c_[layer].ravel() for layer in network.layers]).tolist())
    path.write_text(head + mark + re.sub(r", [^)]*", lambda _: f", {next(weights)}", links))
    return fann.fann_run, ctypes.c_void_p(fann.fann_create_from_file(bytes(path)))


def time_rows(bench: Bench, shape: str) -> None:
    network = Network(bench, shape)
    rows = min(20_000, network.rows_for(2e7))
    inputs = network.inputs(rows)
    outputs = [np.full((rows, network.widths[-1]), np.nan) for _ in range(3)]
    calls = [partial(bench.driver.driver_row, address(inputs), rows, address(outputs[0]))]
    tables: dict[str, NDArray[np.floating]] = {"float": inputs.astype(np.float32), "double": inputs}
    for (kind, table), output in zip(tables.items(), outputs[1:], strict=True):
        peer = (*open_fann(bench, network, kind), table.itemsize, address(table), rows)
        calls.append(partial(bench.driver.driver_fann, *peer, address(output)))
    for chained, style in enumerate(["independent", "chained"]):
        seconds = best_seconds([partial(call, chained) for call in calls])
        check(outputs, [1e-4, 1e-6])
        times = "".join(f"{1e9 * each / rows:12.1f}" for each in seconds)
        print(f"{shape:22}{style:12}{times}{min(seconds[1:]) / seconds[0]:8.2f}", flush=True)


def onnx_model(network: Network, kind: type[np.floating]) -> bytes:
    onnx = importlib.import_module("onnx")
    make, nodes, constants, last = onnx.helper, [], [], "inputs"
    for n, (weights, bias) in enumerate(network.layers):
        for name, array in [(f"w{n}", weights.T), (f"b{n}", bias)]:
            constants.append(onnx.numpy_helper.from_array(array.astype(kind), name))
        if n > 0:
            name = {"logistic": "Sigmoid"}.get(network.activation, network.activation.title())
            nodes.append(make.make_node(name, [last], [last := f"a{n}"]))
        nodes.append(make.make_node("Gemm", [last, f"w{n}", f"b{n}"], [last := f"z{n}"]))
    element = make.np_dtype_to_tensor_dtype(np.dtype(kind))
    ends = [[make.make_tensor_value_info(name, element, [None, None])] for name in ("inputs", last)]
    graph = make.make_graph(nodes, "peer", *ends, constants)
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
    return bytes(model.SerializeToString())


def onnx_runs(
    model: bytes, inputs: NDArray[np.floating], outputs: Table, threads: int
) -> list[Callable[[], object]]:
    """All rows at once, and in pieces that stay in the cache. The faster one counts."""
    runtime = importlib.import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(step: int) -> list[Table]:
        starts = range(0, len(inputs), step)
        return [session.run(None, {"inputs": inputs[at : at + step]})[0] for at in starts]

    outputs[:] = run(len(inputs))[0]
    return [partial(run, len(inputs)), partial(run, 1024 * threads)]


def time_arrays(bench: Bench, shape: str) -> None:
    network = Network(bench, shape)
    bench.marq("export", network.path, "-o", bench.folder / "model.onnx")
    graphs: list[tuple[bytes, type[np.floating]]] = [
        ((bench.folder / "model.onnx").read_bytes(), np.float64),
        *((onnx_model(network, kind), kind) for kind in (np.float64, np.float32)),
    ]
    for threads in bench.threads:
        rows = min(1_000_000, MOST_CELLS // max(network.widths), network.rows_for(threads * 4e9))
        inputs = network.inputs(rows)
        outputs = [np.full((rows, network.widths[-1]), np.nan) for _ in range(4)]
        bulk = partial(bench.driver.driver_bulk, address(inputs), rows, address(outputs[0]))
        runs: list[Callable[[], object]] = [partial(bulk, threads)]
        for (model, kind), output in zip(graphs, outputs[1:], strict=True):
            runs += onnx_runs(model, inputs.astype(kind), output, threads)
        ours, *peer = best_seconds(runs, threads)
        check(outputs, [1e-12, 1e-12, 1e-4])
        seconds = [ours, *map(min, peer[::2], peer[1::2])]
        times = "".join(f"{1e9 * each / rows:12.1f}" for each in seconds)
        ratios = "".join(f"{each / ours:8.2f}" for each in seconds[1:3])
        print(f"{shape:22}{threads:<4}{times}{ratios}", flush=True)


def time_once(bench: Bench, *words: object) -> str:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    bench.marq(*words)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return f"{wall:8.2f} ({sum(after[:2]) - sum(before[:2]):5.2f})"


def time_command(bench: Bench, shape: str) -> None:
    """The whole process, with its CSV synced to disk."""
    network = Network(bench, shape)
    block = network.inputs(500)
    repeats = 20_000 // network.widths[0] * max(1, max(bench.threads) // 4) + 1
    binary, text, output = (bench.folder / name for name in ("new.h5", "new.csv", "out.csv"))
    with h5py.File(binary, "w") as file:
        file["inputs"] = np.tile(block, (repeats, 1))
    lines = "".join(",".join(f"{cell:.6g}" for cell in row) + "\n" for row in block)
    text.write_text(lines * repeats)
    for device in bench.devices:
        for threads in bench.threads if device == "cpu" else bench.threads[-1:]:
            options = ["--device", device, "--threads", threads, "-o", output]
            times = [time_once(bench, "predict", network.path, d, *options) for d in (binary, text)]
            print(f"{shape:22}{device:5}{threads:<7}{500 * repeats:12}{''.join(times)}", flush=True)


PARTS = {
    "rows": (time_rows, "ns a row: marq_predict_row, FANN float and double; the faster over ours"),
    "arrays": (
        time_arrays,
        "threads; ns a row: marq_predict, onnxruntime on the exported graph, on "
        "the bare layers, and on those in float32; the two in float64 over ours",
    ),
    "command": (time_command, "threads, rows; seconds (CPU seconds) from HDF5, and from CSV"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--devices", nargs="+", default=["cpu"], help="for the command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--shapes", nargs="+")
    given = parser.parse_args()
    driver = ctypes.CDLL(str(given.build.resolve() / "libpredict_driver.so"))
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(given.build.resolve(), Path(folder), driver, given.threads, given.devices)
        for part in given.only:
            measure, heading = PARTS[part]
            print(f"\n{heading}")
            for shape in given.shapes or SHAPES[part].split():
                measure(bench, shape)


if __name__ == "__main__":
    main()
