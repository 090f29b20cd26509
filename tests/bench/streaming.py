#!/usr/bin/env python3
"""Times streaming to a GPU, against the link's rate and the rate of rows that stay on the GPU.

    streaming.py --marq build/marq [--rows 100000000] [--memory 900M] [--folder DIR]

It needs a GPU, PyTorch to measure the link, and room for the rows: 100 bytes each in the folder,
and three times that in memory.
"""

import argparse
import importlib
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from lm import Result

h5py, torch = map(importlib.import_module, ["h5py", "torch"])

INPUTS = 24
# The options, and how many bytes of a row an iteration sends at the least.
CASES = {
    "lm": ("train --hidden 10 --solver normal --iterations 3 --validation 0", 8 * (INPUTS + 1)),
    "rprop": (
        "train --hidden 64,64 --method rprop --iterations 4 --validation 0",
        8 * (INPUTS + 1),
    ),
    "map": ("som --map 50x50 --iterations 5", 4 * INPUTS),
    "adam": (
        "train --hidden 64 --method adam --batch 4096 --iterations 1 --validation 0",
        8 * (INPUTS + 1),
    ),
}


def write_rows(path: Path, rows: int) -> None:
    with h5py.File(path, "w") as file:
        inputs = file.create_dataset("inputs", (rows, INPUTS), "f4")
        targets = file.create_dataset("targets", (rows,), "f4")
        torch.manual_seed(0)
        for first in range(0, rows, 1 << 21):
            x = torch.rand(min(1 << 21, rows - first), INPUTS, device="cuda")
            y = torch.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.1 * torch.randn_like(x[:, 0])
            inputs[first : first + len(x)] = x.cpu().numpy()
            targets[first : first + len(x)] = y.cpu().numpy()


def link_rate() -> float:
    host = torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True)
    device = host.cuda()
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        device.copy_(host)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return len(host) / min(seconds)


def run(marq: str, path: Path, options: str) -> Result:
    """The JSON, and as `gpu_bytes` the most of the GPU's memory that the process was seen with."""
    command, *rest = options.split()
    line = [marq, command, str(path), *rest, "--device", "gpu", "--json", "--quiet"]
    free = [torch.cuda.mem_get_info()[0]]
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(line, stdout=output)
        while process.poll() is None:
            free.append(torch.cuda.mem_get_info()[0])
            time.sleep(0.2)
        output.seek(0)
        return {**json.load(output), "gpu_bytes": free[0] - min(free)}


def passes(result: Result) -> int:
    """Over all rows: lm scores the start and each trial, and linearises once an iteration."""
    if result.get("method") == "lm":
        return int(1 + result["trials"] + result["iterations"])
    return int(result["iterations"]) + (result.get("method") == "rprop")


def compare(name: str, path: Path, arguments: argparse.Namespace, link: float) -> None:
    options, row_bytes = CASES[name]
    resident = run(arguments.marq, path, options)
    streamed = run(arguments.marq, path, f"{options} --memory {arguments.memory}")
    assert streamed["layout"]["ranks"][0]["held"] == "streamed"
    figure = "quantization_error" if name == "map" else "rmse"
    assert np.isclose(streamed["train"][figure], resident["train"][figure], rtol=1e-8, atol=0)
    gigabytes = arguments.rows * row_bytes / 1e9
    rates = [
        gigabytes * passes(result) / result["train_seconds"] for result in (resident, streamed)
    ]
    print(
        f"{name}: resident {rates[0]:.1f} GB/s, streamed {rates[1]:.1f} GB/s, "
        f"{rates[1] / min(rates[0], link / 1e9):.0%} of the bound; "
        f"whole runs {resident['seconds']:.1f} and {streamed['seconds']:.1f} s; "
        f"{streamed['gpu_bytes'] / 2**20:.0f} MB of the GPU; "
        f"input {streamed['time']['input']:.1f} s; {figure} {streamed['train'][figure]:.4f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--marq", default="build/marq")
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--memory", default="900M")
    parser.add_argument("--folder")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    link = link_rate()
    print(f"link: {link / 1e9:.1f} GB/s", flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        path = Path(folder) / "rows.h5"
        write_rows(path, arguments.rows)
        for name in arguments.cases:
            compare(name, path, arguments, link)


if __name__ == "__main__":
    main()
