"""Runs the command, and reads its files without its help.

MARQ names the program. MARQ_TEST_DEVICE=gpu moves training to the GPU. MARQ_SLOW=1 adds the long
cases.
"""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MARQ = str(Path(os.environ.get("MARQ", ROOT / "build/marq")).resolve())
BUILD = Path(MARQ).parent
MPIEXEC = os.environ.get("MPIEXEC", "mpirun")
SLOW = os.environ.get("MARQ_SLOW") == "1"
DEVICE = os.environ.get("MARQ_TEST_DEVICE", "cpu")
SANITIZED = b"__asan_init" in Path(MARQ).read_bytes()
MPIRUN_SETTINGS = (ROOT / "jobs/mpirun.env").read_text().splitlines()
ENVIRONMENT = {
    **dict(line.split("=", 1) for line in MPIRUN_SETTINGS if line[:1].isupper()),
    # Open MPI otherwise waits two seconds after a rank exits with a failure.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    **os.environ,
}
# So few steps that rounding has not yet grown, and the last weights are the ones kept.
SHORT = "--hidden 5 --iterations 5 --validation 0"
# Looks long to the cost model, but meets its goal at once.
LONG = "--hidden 70,70 --solver normal --threads 1 --validation 0 --goal 1e9"

slow = pytest.mark.skipif(not SLOW, reason="set MARQ_SLOW=1")


def command(line, ranks=1, wrapper=()):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks > 1 else []
    return [*launcher, *wrapper, MARQ, *shlex.split(line)]


def environment(ranks=1):
    """Telling MPI's own leaks apart takes ten seconds a launch, so api.c does that for ranks."""
    return {**ENVIRONMENT, "ASAN_OPTIONS": "detect_leaks=0"} if ranks > 1 else ENVIRONMENT


def run(line, ranks=1, status=0, stdin="", env=None, wrapper=()):
    done = subprocess.run(
        command(line, ranks, wrapper),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env={**environment(ranks), **(env or {})},
        timeout=600,
    )
    assert status is None or done.returncode == status, done.stderr
    return done


def measured(line, **options):
    """The run, and the peak bytes of its largest rank. A process starts with the peak of the one
    that forked it, so a small one does that."""
    parent = (
        "import os, sys; child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ);"
        "_, status, use = os.wait4(child, 0);"
        "open(sys.argv[1], 'a').write(f'{use.ru_maxrss} '); sys.exit(bool(status))"
    )
    with tempfile.NamedTemporaryFile("r") as peaks:
        done = run(line, wrapper=(sys.executable, "-Sc", parent, peaks.name), **options)
        return done, 1024 * max(map(int, peaks.read().split()))


def peak_bytes(line, **options):
    return measured(line, **options)[1]


def messages(log):
    return [line for line in log.splitlines() if line.startswith("marq: ")]


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def result(line, **options):
    return strict_json(run(f"{line} --json", **options).stdout)


def train(line, **options):
    return result(f"train --device {DEVICE} {line}", **options)


def fitted(line, **options):
    """The weights that a run ends with."""
    train(f"{line} -o fitted.h5", **options)
    return weights("fitted.h5")


def refused(line, *words, status=2, **options):
    """Checks for one message that holds all the words."""
    done = run(line, status=status, **options)
    found = messages(done.stderr)
    assert len(found) == 1, done.stderr
    assert all(word in found[0] for word in words), found[0]
    assert done.stdout == ""


def predict(line, **options):
    """The header and the rows, as text."""
    header, *rows = csv.reader(io.StringIO(run(f"predict {line}", **options).stdout))
    return header, np.array(rows)


def predicted(line, **options):
    return predict(line, **options)[1].astype(float)


def close(actual, expected, tolerance=1e-8):
    """Relative to the largest expected value. NaN fails."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected).max() < np.inf


def different(first, second):
    assert np.abs(np.asarray(first) - second).max() > 1e-6


def regression(rows, seed=0, noise=0.05):
    """Three inputs of unlike sizes, then a target."""
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (rows, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + noise * random.normal(size=rows)
    return np.column_stack([x * [1, 100, 0.01] + [0, 500, 3], 10 + 3 * y])


def clusters(rows, classes, seed=0):
    """Two inputs, and each row's class from 0, sorted by class."""
    labels = np.arange(rows) * classes // rows
    angles = 2 * np.pi * labels / classes
    noise = np.random.default_rng(seed).normal(size=(rows, 2))
    return 4 * np.column_stack([np.cos(angles), np.sin(angles)]) + noise, labels


def write_csv(path, rows, header=None, delimiter=",", encoding="utf-8"):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        if header:
            writer.writerow(header.split(","))
        writer.writerows([str(cell) for cell in row] for row in rows)


def write_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def write_regression(path, table):
    """As HDF5, with the last of its four columns as the target."""
    write_h5(path, inputs=table[:, :3], targets=table[:, 3])


def stored(path, name):
    with h5py.File(path) as file:
        return file[name][()]


def layers(path):
    with h5py.File(path) as file:
        groups = [file[f"layers/{n + 1}"] for n in range(file.attrs["depth"])]
        return [{**g.attrs, "weights": g["weights"][()], "bias": g["bias"][()]} for g in groups]


def weights(path):
    return np.concatenate([np.c_[at["weights"], at["bias"]].ravel() for at in layers(path)])


def activate(layer, z):
    name, s = layer["activation"].decode(), layer["slope"]
    if name == "softmax":
        powers = np.exp(z - z.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)
    return {
        "tanh": lambda: layer["amplitude"] * np.tanh(s * z),
        "logistic": lambda: 1 / (1 + np.exp(-s * z)),
        "bipolar": lambda: 2 / (1 + np.exp(-s * z)) - 1,
        "relu": lambda: np.maximum(z, 0),
        "linear": lambda: z,
    }[name]()


def forward(path, inputs):
    """The model's outputs in raw units, for coded inputs in raw units."""
    values = np.where(np.isnan(inputs), stored(path, "input/fill"), inputs)
    values = (values - stored(path, "input/centre")) / stored(path, "input/spread")
    for layer in layers(path):
        values = activate(layer, values @ layer["weights"].T + layer["bias"])
    return values * stored(path, "output/spread") + stored(path, "output/centre")


def trace(path):
    return np.genfromtxt(path, delimiter=",", names=True)
