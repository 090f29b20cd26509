"""What checkpoints cost a run, and how soon a signal ends a long iteration.

Usage: checkpoints.py MARQ FOLDER [cpu|gpu]. FOLDER should be on the disk that runs will use.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SECONDS = 6
PACED = {
    "lm, 1,300 weights": "train --hidden 30,30 --validation 0",
    "adam, 1 million weights": "train --hidden 1000,1000 --method adam --iterations 1000000",
    "map, 10,000 nodes": "som --map 100x100 --iterations 1000000",
}
LONG = {
    "lm, 11,300 weights": "train --hidden 100,100 --solver normal --validation 0",
    "adam, 1 million weights": PACED["adam, 1 million weights"],
    "map, 1 million nodes": "som --map 1000x1000 --iterations 1000",
}


def pace(command: list[str], every: float) -> float:
    """Iterations a second."""
    limits = ["--time-limit", str(SECONDS), "--checkpoint-every", str(every), "--json", "-q"]
    report = json.loads(subprocess.run(command + limits, check=True, capture_output=True).stdout)
    return float(report["iterations"] / report["train_seconds"])


def delay(command: list[str]) -> float:
    """Seconds from a signal to the exit."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        next(line for line in process.stderr if line.startswith(b"iteration 0"))
        time.sleep(1)
        start = time.monotonic()
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 75
    return time.monotonic() - start


def main(marq: str, folder: str, device: str = "cpu") -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:

        def command(options: str, rows: int) -> list[str]:
            data, model = Path(scratch, f"{rows}.h5"), Path(scratch, "model.h5")
            model.unlink(missing_ok=True)
            example = ["example", "friedman", "--rows", str(rows), "-o", str(data)]
            subprocess.run([marq, *example], check=True)
            return [marq, *options.split(), str(data), "--device", device, "-o", str(model)]

        for name, options in PACED.items():
            plain, saving = (pace(command(options, 10_000), every) for every in (1e9, 1))
            print(f"{name}: {plain:.4g} iterations/s, and {saving:.4g} with a checkpoint a second")
        for name, options in LONG.items():
            print(f"{name}: exits {delay(command(options, 1_000_000)):.2f} s after a signal")


if __name__ == "__main__":
    main(*sys.argv[1:])
