"""Times marq convert against pandas.read_csv on CSV files of 100 MB and 1 GB.

Usage: convert.py MARQ FOLDER CORES [ROUNDS]. It needs pandas, and 2 GB in FOLDER.
"""

import importlib
import io
import mmap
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
    block = "".join(f"{line},{name}\n" for line, name in lines).encode()
    with path.open("wb") as file:
        file.write(b",".join(b"x%d" % j for j in range(COLUMNS)) + b"\n")
        while file.tell() < size:
            file.write(block)
        file.flush()
        os.fsync(file.fileno())


def clocks() -> np.ndarray:
    """Seconds of the wall, and of the processors for this process and its children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def time_marq(marq: str, path: Path, output: Path) -> np.ndarray:
    """The whole process, with the output synced to disk."""
    start = clocks()
    subprocess.run([marq, "convert", str(path), "-o", str(output)], check=True, capture_output=True)
    seconds: np.ndarray = clocks() - start
    return seconds


def time_disk(output: Path) -> np.ndarray:
    """Replaces the output by as many bytes, past the page cache: no converter can be faster."""
    block = mmap.mmap(-1, 1 << 24)
    with output.open("rb") as result:
        block.write(result.read(len(block)))
    size = output.stat().st_size
    output.unlink()
    start = clocks()
    file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
    for done in range(0, size, len(block)):
        os.write(file, memoryview(block)[: (size - done) // mmap.PAGESIZE * mmap.PAGESIZE])
    os.fsync(file)
    os.close(file)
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


def main(marq: str, folder: str, cores: str, rounds: str = "3") -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    version = importlib.import_module("pandas").__version__
    print(f"{len(os.sched_getaffinity(0))} cores, pandas {version}; the best of {rounds} rounds")
    print("numbers     MB  seconds (and CPU seconds) of marq, the disk alone, pandas; ratio")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path, output = Path(scratch) / "table.csv", Path(scratch) / "table.h5"
        for name, style in FORMATS.items():
            for size in SIZES:
                write(path, size, style)
                times = [
                    (time_marq(marq, path, output), time_disk(output), time_pandas(path))
                    for _ in range(int(rounds))
                ]
                best = np.min(times, axis=0)
                figures = "".join(f"{wall:7.2f} ({cpu:.2f})" for wall, cpu in best)
                megabytes, ratio = path.stat().st_size / 1e6, best[2, 0] / best[0, 0]
                print(f"{name:9} {megabytes:4.0f} {figures} {ratio:5.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
