import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

from kernelcore.errors import UsageError
from stream.parallel.cluster.connection import Connection
from stream.parallel.cluster.jobs import driver_script, submit
from stream.settings.cluster import ClusterSettings, JobSettings
from tests.support.rig import are_gone, wait_until


def test_jobs_take_only_their_own_client_grow_with_the_backlog_and_end_with_the_run(tmp_path, monkeypatch):
    jobs = JobSettings(system="local", max_count=2, log_dir=str(tmp_path))
    with Connection(ClusterSettings(jobs=jobs)) as connection:
        address = connection.wait().scheduler.address
        assert address.startswith("tls://127.0.0.1")
        with pytest.raises(OSError, match=r"(?i)certificate|timed out"):
            Client(address, security=Security.temporary(), timeout=1, set_as_default=False)
        assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.iterdir())
        connection.expect(100)
        wait_until(lambda: connection.workers == 2)
        workers = [psutil.Process(pid) for pid in connection.wait().run(os.getpid).values()]
        family = [psutil.Process(), *workers, *(worker.parent() for worker in workers)]
        listening = {each.laddr.ip for one in family for each in one.net_connections() if each.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        monkeypatch.setattr("stream.parallel.cluster.connection._LOOK_UP", 0.002)  # shorter than a fetch
        assert connection.map(bytes, [1 << 20] * 20) == [bytes(1 << 20)] * 20
    wait_until(lambda: are_gone(workers), 20)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("system", "directive"),
    [("slurm", "#SBATCH -t 36:00:00"), ("pbs", "#PBS -A ocean"), ("lsf", "#BSUB -W 36:00\n"), ("sge", "#$ -P ocean")],
)
def test_the_drivers_job_script_keeps_its_words_as_they_are(system, directive):
    word = "it's $(echo not) `run`; *"
    jobs = JobSettings(system=system, account="ocean", driver_walltime="36h", prologue=("echo first",))
    script = driver_script(jobs, ["echo", word])
    assert directive in script
    assert subprocess.run("sh", input=script, capture_output=True, text=True).stdout == f"first\n{word}\n"


def test_submit_prints_the_replay_that_it_would_send(tsvr, tmp_path):
    output = tmp_path / "output"
    words = ["archive/*.nc", "-o", str(output), "--config", str(Path(__file__).parents[3] / "config/slurm.toml")]
    words += ["--set", f"cluster.jobs.log_dir={tmp_path / 'logs'}"]
    script = tsvr("submit", "--dry-run", *words).stdout
    assert f"#SBATCH -o {tmp_path / 'logs'}/" in script
    assert not (tmp_path / "logs").exists()
    assert shlex.split(script.splitlines()[-1]) == ["exec", sys.executable, "-P", "-m", "tsvr", "replay", *words]
    assert not output.exists()


def test_submitting_makes_the_log_folder_and_hands_over_the_script(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\nread line; echo $line\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert submit(JobSettings(system="slurm", log_dir=str(tmp_path / "logs")), "job\n") == "job"
    assert (tmp_path / "logs").is_dir()


def test_one_place_to_run():
    with pytest.raises(UsageError, match="give only one"):
        ClusterSettings.checked({"workers": 2, "scheduler": "127.0.0.1:1"})


@pytest.mark.parametrize("key", ["account", "queue", "interface", "memory", "directives", "log_dir"])
@pytest.mark.parametrize("text", ["x\necho hi", "x\n", "x\recho hi", "x\0"])
def test_a_line_break_in_a_setting_never_reaches_a_script(key, text):
    table = {"system": "slurm", key: [text] if key == "directives" else text}
    with pytest.raises(UsageError, match=key):
        driver_script(JobSettings.checked(table), ["true"])


@pytest.mark.parametrize("key", ["account", "queue", "interface"])
@pytest.mark.parametrize("text", ["x --qos=high", "x;echo", "$(echo)", "-x", 'x"'])
def test_a_name_is_one_plain_word(key, text):
    with pytest.raises(UsageError, match="one word"):
        JobSettings.checked({"system": "pbs", key: text})


def test_a_line_break_in_the_command_or_the_folder_never_reaches_a_script(tmp_path, monkeypatch):
    jobs = JobSettings(system="sge", queue="all.q@node-1,long.q")
    with pytest.raises(UsageError, match="line break"):
        driver_script(jobs, ["echo", "x\n#$ -q other"])
    (tmp_path / "a\nb").mkdir()
    monkeypatch.chdir(tmp_path / "a\nb")
    with pytest.raises(UsageError, match="line break"):
        driver_script(jobs, ["true"])
