"""A private Slurm of one node, on loopback, that claims 64 cores and 4 GPUs."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path

from launching import LOCAL_MPI, eventually
from support import MARQ, ROOT, environment

PATH = f"{os.environ['PATH']}:/usr/sbin"
PROGRAMS = ["slurmctld", "slurmd", "sbatch", "srun", "squeue", "scancel", "scontrol", "sinfo"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
# A requeued job waits until its credentials have expired.
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu
KillWait=5
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
TmpFS={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName={host} NodeAddr={address} CPUs=64 RealMemory=512000 Gres=gpu:4
PartitionName=main Nodes=ALL Default=YES
"""


def is_installed():
    return all(shutil.which(program, path=PATH) for program in PROGRAMS)


def own_address():
    """With NoInAddrAny, Slurm listens on the address of the host's name."""
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        return ""


def free_ports():
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind((own_address(), 0))
        return [each.getsockname()[1] for each in (first, second)]


class Slurm:
    def __init__(self, folder):
        host = socket.gethostname().split(".")[0]
        text = CONFIGURATION.format(
            host=host,
            address=own_address(),
            ports=free_ports(),
            user=getpass.getuser(),
            folder=folder,
        )
        (folder / "slurm.conf").write_text(text)
        (folder / "gres.conf").write_text(f"AutoDetect=off\nName=gpu File={folder}/gpu[0-3]\n")
        for gpu in range(4):
            (folder / f"gpu{gpu}").touch()
        for name in ("state", "spool"):
            (folder / name).mkdir()
        # Nothing may lead a command to a real cluster, in whose job these tests might run.
        foreign = ("SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "SCANCEL_", "SINFO_")
        self.env = {k: v for k, v in environment(2).items() if not k.startswith(foreign)}
        self.env.update(LOCAL_MPI, PATH=PATH, MARQ=MARQ, SLURM_CONF=str(folder / "slurm.conf"))

    def run(self, line, env=None):
        words = line.split() if isinstance(line, str) else line
        done = subprocess.run(
            words, env={**self.env, **(env or {})}, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, options, script, line, env=None):
        words = ["sbatch", "--parsable", "--output=log", *options.split(), ROOT / "jobs" / script]
        return self.run([*words, *line.split()], env)

    def finish(self, job):
        """Waits for the job's end. Gives its state, its status, and how often it was requeued."""
        eventually(lambda: not self.run(f"squeue --noheader --jobs {job}"), "end of the job")
        fields = dict(
            w.split("=", 1) for w in self.run(f"scontrol show job {job}").split() if "=" in w
        )
        return fields["JobState"], int(fields["ExitCode"].split(":")[0]), int(fields["Restarts"])

    def clear(self):
        if jobs := self.run("squeue --noheader --format %i"):
            self.run(f"scancel {jobs}")
        eventually(lambda: not self.run("squeue --noheader"), "empty queue")


@contextlib.contextmanager
def running(folder):
    slurm = Slurm(folder)
    with contextlib.ExitStack() as stack:
        for name in ("slurmctld", "slurmd"):
            log = stack.enter_context(open(folder / f"{name}.log", "w"))
            daemon = subprocess.Popen([name, "-D"], env=slurm.env, stdout=log, stderr=log)
            stack.enter_context(daemon)
            stack.callback(daemon.terminate)
        eventually(lambda: slurm.run("sinfo --noheader --format %t") == "idle", "idle node", 60)
        yield slurm


def log():
    return Path("log").read_text() if Path("log").exists() else ""
