"""Times marq convert against pandas.read_csv on CSV files of 100 MB and 1 GB.

Usage: convert.py MARQ FOLDER [ROUNDS]. It needs pandas, and 3 GB in FOLDER.
"""

import importlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = [100_000_000, 1_000_000_000]
FORMATS = {"6 digits": "%.6g", "17 digits": "%.17g"}
COLUMNS = 20


def write(path: Path, size: int, style: str) -> None:
    """Numbers and a last column of four classes; one seeded block, repeated."""
    random = np.random.default_rng(0)
    numbers = io.StringIO()
    np.savetxt(numbers, random.normal(size=(20_000, COLUMNS - 1)), fmt=style, delimiter=",")
    classes = random.choice(["north", "east", "south", "west"], 20_000)
    lines = zip(numbers.getvalue().splitlines(), classes, strict=True)
    block = "".join(f"{line},{name}\n" for line, name in lines)
    with path.open("w") as file:
        file.write(",".join(f"x{j}" for j in range(COLUMNS)) + "\n")
        while file.tell() < size:
            file.write(block)
    os.sync()


def clocks() -> np.ndarray:
    """Seconds of the wall, and of the processors for this process and its children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def time_marq(marq: str, path: Path, *options: str) -> np.ndarray:
    """The whole process, with the output synced to disk."""
    output = path.with_suffix(".h5")
    line = [marq, "convert", str(path), "-o", str(output), *options]
    start = clocks()
    subprocess.run(line, check=True, capture_output=True)
    seconds: np.ndarray = clocks() - start
    output.unlink()
    return seconds


def time_pandas(path: Path) -> np.ndarray:
    """The one call, with its defaults."""
    pandas = importlib.import_module("pandas")
    start = clocks()
    table = pandas.read_csv(path)
    seconds: np.ndarray = clocks() - start
    assert table.shape[1] == COLUMNS
    return seconds


def main(marq: str, folder: str, rounds: str = "3") -> None:
    print("numbers     MB  seconds (and CPU seconds) of marq, marq on 1 thread, pandas")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = Path(scratch) / "table.csv"
        for name, style in FORMATS.items():
            for size in SIZES:
                write(path, size, style)
                times = [
                    (time_marq(marq, path), time_marq(marq, path, "--threads=1"), time_pandas(path))
                    for _ in range(int(rounds))
                ]
                figures = "".join(f"{wall:7.2f} ({cpu:.2f})" for wall, cpu in np.min(times, axis=0))
                print(f"{name:9} {path.stat().st_size / 1e6:4.0f} {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
