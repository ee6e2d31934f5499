"""A replay through a real one-node SLURM: `python -m benchmarks.trials.slurm`. Needs Debian's slurm-wlm, and root.

SLURM runs in namespaces of its own, where loopback is the only network and nothing outlives the trial. It uses none
of the machine's SLURM configuration, and so cannot reach a real cluster.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import stream
from tests.support.rig import TSVR, contents, report, running, wait_until, write_granules

CONFIGURATION = """\
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=trial Nodes=localhost Default=YES State=UP
"""
SETTINGS = """\
[windows]
length = "1h"

[cluster.jobs]
system = "slurm"
count = 2
memory = "2GB"
walltime = "10min"
driver_walltime = "10min"
interface = "lo"
log_dir = "logs"
"""


def ask(*words: str) -> str:
    return subprocess.run(words, capture_output=True, text=True).stdout.strip()


def trial(folder: Path) -> dict[str, bool]:
    os.chdir(folder)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    Path("slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    Path("settings.toml").write_text(SETTINGS)
    write_granules(folder / "archive", 40)
    stream.replay("archive", "expected", stream.Settings.load(None, {"windows.length": "1h"}))
    with running("slurmctld", "-D", stderr=subprocess.DEVNULL), running("slurmd", "-D", stderr=subprocess.DEVNULL):
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t") == "idle", 60, 0.5)
        started = time.perf_counter()
        # At this speed the replay outlasts the start of a job, so that one can be taken away in mid-run.
        options = ["-o", "output", "--config", "settings.toml", "--speed", "200"]
        subprocess.run([*TSVR, "submit", "archive", *options], check=True)
        wait_until(lambda: any(folder.glob("output/granules/*.nc")), 180, 0.5)
        first = set(_workers())
        ask("scancel", "--signal=KILL", "--full", min(first))
        replaced = wait_until(lambda: set(_workers()) - first or not ask("squeue", "--noheader"), 180, 0.5) is not True
        wait_until(lambda: not ask("squeue", "--noheader"), 300, 0.5)
        jobs = ask("squeue", "--noheader", "--states=all", "--format=%i %j %T")
    print(f"{ask('sinfo', '--version')}, {time.perf_counter() - started:.0f} s\n{jobs}")
    print(*(log.read_text() for log in folder.glob("logs/tsvr-replay*")), sep="", end="")
    return {
        "the driver's job completed": "tsvr-replay COMPLETED" in jobs,
        "a worker's job that was killed was replaced": replaced,
        "the output equals that of a run on one machine": contents(folder / "output") == contents(folder / "expected"),
        "the temporary credentials are gone": not any(folder.glob("logs/.*")),
    }


def _workers() -> list[str]:
    return ask("squeue", "--noheader", "--name=tsvr-worker", "--format=%i").split()


def main() -> None:
    if missing := [name for name in ("slurmctld", "slurmd", "sbatch", "unshare", "ip") if not shutil.which(name)]:
        sys.exit(f"needs {', '.join(missing)}: apt-get install slurm-wlm iproute2, and run as root")
    if os.getpid() != 1:
        # SLURM resolves no address at all on a host whose only one is 127.0.0.1.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
        inside = f'{network} && exec "$0" -m benchmarks.trials.slurm'
        namespaces = ["--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
        sys.exit(subprocess.run(["unshare", *namespaces, "sh", "-c", inside, sys.executable]).returncode)
    with tempfile.TemporaryDirectory() as folder:
        try:
            claims = trial(Path(folder))
        except TimeoutError:
            for log in (*Path(folder).glob("*.log"), *Path(folder).glob("logs/tsvr-*")):
                print(f"-- {log.name}", *log.read_text().splitlines()[-12:], sep="\n")
            raise
    sys.exit(not report(claims))


if __name__ == "__main__":
    main()
