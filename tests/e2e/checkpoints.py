"""Stops runs, and compares what they end with."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from support import command, environment, regression, run, write_regression

# It has passed when training begins, so the run stops at its first look.
AT_ONCE = "--wall-time 1e-9"


def write_noise(rows, path="noise.h5"):
    """Rows that no network fits, so that only a limit ends its training."""
    write_regression(path, regression(rows, noise=1))


@contextmanager
def started(line, ranks=1, stdin=subprocess.DEVNULL, wrapper=()):
    """The ranks' process ids go to the file `pids`. None outlives the block."""
    Path("pids").unlink(missing_ok=True)
    record_pid = ["sh", "-c", 'echo $$ >> pids && exec "$@"', "sh"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    arguments = command(line, ranks, [*record_pid, *wrapper])
    with subprocess.Popen(arguments, stdin=stdin, env=environment(ranks), **pipes) as process:
        try:
            yield process
        finally:
            (process.terminate if ranks > 1 else process.kill)()


def last_rank():
    return max(map(int, Path("pids").read_text().split()))


def wait_for(process, condition):
    """Returns False if the process ends first."""
    while not condition():
        if process.poll() is not None:
            return False
        time.sleep(0.001)
    return True


def state(path, name):
    """A number of a checkpoint, or -1 while there is none."""
    try:
        with h5py.File(path, locking=False) as file:
            return file[f"checkpoint/{name}"][0]
    except (FileNotFoundError, KeyError):
        return -1


def stop_when(line, condition, number, ranks=1, stdin=subprocess.DEVNULL):
    """Signals one rank of a run that saves all the time, and returns its status and messages."""
    with started(f"{line} --checkpoint-every 0", ranks, stdin) as process:
        assert wait_for(process, condition), process.stderr.read()
        os.kill(last_rank(), number)
        errors = process.communicate(timeout=100)[1]
    return process.returncode, errors


def pause(line, **options):
    return run(f"{line} {AT_ONCE}", status=75, **options)


def arrays(path):
    """All of a model but its timings and the records of its options."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda name, at: found.update({name: at[()]} if hasattr(at, "dtype") else {})
        )
    for name in ("settings", "result", "origin", "history/seconds"):
        del found[name]
    return found


def assert_same_model(path, expected):
    found, wanted = arrays(path), arrays(expected)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        assert found[name].tobytes() == values.tobytes(), name
        assert "history" in name or values.dtype.kind != "f" or np.isfinite(values).all()
