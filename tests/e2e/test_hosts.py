"""Ranks on two hosts: network namespaces of this machine, joined to each other and nothing else."""

import contextlib
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from launching import ENDLESS, YIELDING, background, eventually, saved_iterations
from support import (
    MARQ,
    MPIEXEC,
    SHORT,
    close,
    environment,
    fitted,
    messages,
    regression,
    strict_json,
    weights,
    write_regression,
)

ADDRESSES = {"east": "192.0.2.1", "west": "192.0.2.2"}


class Host:
    """It lasts as long as the process that holds its namespaces."""

    def __init__(self, name):
        script = f"hostname {name} && ip link set lo up && echo ready && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--uts", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.ready = self.holder.stdout.readline() == b"ready\n"
        self.enter = ["nsenter", "--target", str(self.holder.pid), "--net", "--uts"]

    def ip(self, line):
        return subprocess.run([*self.enter, "ip", *line.split()]).returncode == 0

    def close(self):
        self.holder.communicate()


@pytest.fixture
def hosts(in_empty_folder):
    if not all(map(shutil.which, ["unshare", "nsenter", "ip", "ompi_info"])):
        pytest.skip("needs unshare, nsenter, ip and Open MPI")
    with contextlib.closing(Host("east")) as east, contextlib.closing(Host("west")) as west:
        cable = f"link add cable type veth peer name cable netns {west.holder.pid}"
        if not (east.ready and west.ready and east.ip(cable)):
            pytest.skip("this machine does not allow network namespaces")
        for host, address in zip((east, west), ADDRESSES.values()):
            assert host.ip(f"address add {address}/24 dev cable") and host.ip("link set cable up")
        # In the place of ssh.
        Path("shell").write_text(f'#!/bin/sh\nshift\nexec {shlex.join(west.enter)} sh -c "$*"\n')
        Path("shell").chmod(0o755)
        write_regression("data.h5", regression(2000))
        yield east, west


def launch(east, line, ranks_each):
    places = ",".join(f"{address}:{ranks_each}" for address in ADDRESSES.values())
    agent = ["--mca", "plm_rsh_agent", str(Path("shell").resolve()), "--bind-to", "none"]
    return [*east.enter, MPIEXEC, *agent, "--host", places, MARQ, *line.split()]


def test_two_hosts_give_one_ranks_result(hosts):
    line = f"data.h5 {SHORT} --device cpu"
    words = launch(hosts[0], f"train {line} --threads 1 -o model.h5 --json", 2)
    done = subprocess.run(
        words, env={**environment(4), **YIELDING}, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "4 ranks on 2 hosts" in done.stderr
    ranks = strict_json(done.stdout)["layout"]["ranks"]
    assert [rank["host"] for rank in ranks] == ["east", "east", "west", "west"]
    close(weights("model.h5"), fitted(line))


def test_a_cut_cable_ends_the_job(hosts):
    east, west = hosts
    # mpirun waits for its daemon until TCP gives up, which by default takes a quarter of an hour.
    hasty = ["sh", "-c", "echo 3 >/proc/sys/net/ipv4/tcp_retries2"]
    if any(subprocess.run([*host.enter, *hasty]).returncode for host in hosts):
        pytest.skip("a namespace's TCP settings cannot be changed here")
    env = {**environment(2), **YIELDING, "MARQ_MPI_TIMEOUT": "2"}
    with background(launch(east, f"train {ENDLESS} --device cpu", 1), env, 2) as finish:
        eventually(Path("model.h5").exists, "checkpoint")
        assert west.ip("link set cable down")
        status, log = finish()
    [message] = messages(log)
    assert status == 1 and "the network has stalled" in message
    assert saved_iterations() >= 0
