"""Batch jobs: workers that last for one run, and a whole run sent as a job."""

import contextlib
import importlib
import math
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from distributed import Adaptive, Security

from kernelcore.errors import UsageError
from stream.parallel.cluster.errors import ClusterError
from stream.settings.cluster import JobSettings

_CLASSES = {"slurm": "SLURM", "pbs": "PBS", "lsf": "LSF", "sge": "SGE", "local": "Local"}
_TASKS_PER_CORE = 4  # the backlog that makes another core worth asking for
_SHRINK_AFTER = 60  # seconds of too little work
# Without an address of their own, Dask's HTTP servers listen on every interface, with or without a dashboard.
_LOOPBACK = "127.0.0.1:0"


@contextlib.contextmanager
def batch_cluster(settings: JobSettings, backlog: Callable[[], int]) -> Iterator[tuple[str, Security]]:
    """A scheduler in this process, and jobs that are cancelled at the end. Only they hold its credentials."""

    class ByBacklog(Adaptive):
        """Dask would judge by the tasks that it has been given, and those are few on purpose."""

        async def target(self) -> int:
            return math.ceil(backlog() / (_TASKS_PER_CORE * settings.cores))

        async def recommendations(self, target: int) -> dict:
            # Scaling to the present size sends a job for each one that has ended, which Dask still counts as planned.
            self.cluster.scale(len(self.plan))
            return await super().recommendations(target)

    _refuse_missing(_batch_class(settings, "Job"))
    (shared := _log_folder(settings)).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=".tsvr-", dir=shared) as private,
        _new_cluster(settings, private) as cluster,
    ):
        try:
            cluster.scale(jobs=settings.count)
            cluster.sync(_submitted, cluster)
        except RuntimeError as error:
            raise ClusterError(f"the batch system refused a job: {_last_line(str(error))}") from None
        maximum = settings.max_count or settings.count
        cluster.adapt(ByBacklog, minimum=settings.count, maximum=maximum, interval="1s", wait_count=_SHRINK_AFTER)
        yield cluster.scheduler_address, cluster.security


def _new_cluster(settings: JobSettings, private_folder: str) -> Any:
    # A worker retires before its job is killed, which would count against the tasks that it was running.
    lifetime = ["--lifetime", f"{0.9 * settings.walltime:.0f}s", "--lifetime-stagger", f"{settings.walltime / 30:.0f}s"]
    scheduler: dict[str, Any] = {"dashboard": False, "dashboard_address": _LOOPBACK}
    worker = [*lifetime, "--no-dashboard", "--dashboard-address", _LOOPBACK]
    if settings.system == "local" and not settings.interface:
        scheduler["host"] = "127.0.0.1"
        worker += ["--host", "127.0.0.1"]
    try:
        return _batch_class(settings, "Cluster")(
            **_job_options(settings, settings.cores, settings.walltime, "tsvr-worker"),
            python=shlex.quote(sys.executable),
            interface=settings.interface,
            security=_temporary_credentials(Path(private_folder, "credentials.pem")),
            scheduler_options=scheduler,
            worker_extra_args=worker,
            silence_logs=False,
        )
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"cluster.jobs: {error}") from None


def _temporary_credentials(path: Path) -> Security:
    """In a file, so that a job's script holds its name and not the key."""
    made = Security.temporary().get_tls_config_for_role("worker")
    path.touch(mode=0o600)
    path.write_text(made["cert"] + made["key"])
    files = ("tls_ca_file", "tls_client_cert", "tls_scheduler_cert", "tls_worker_cert", "tls_worker_key")
    return Security(require_encryption=True, **dict.fromkeys(files, str(path)))


def driver_script(settings: JobSettings, command: Sequence[str]) -> str:
    """A job script that runs a command in the present folder."""
    if settings.system == "local":
        raise UsageError("the local job runner has no queue to submit to; use tsvr replay")
    # Quotes protect a line break from the shell, but a batch system may take what follows it for a directive.
    if broken := [word for word in (str(Path.cwd()), *command) if "\n" in word or "\r" in word]:
        raise UsageError(f"{broken[0]!r} cannot stand in a job script, since it has a line break")
    options = _job_options(settings, 1, settings.driver_walltime, "tsvr-replay")
    # dask-jobqueue makes the log folder when it is only asked for a header, so it is given a stand-in.
    with tempfile.TemporaryDirectory() as stand_in:
        logs = options.pop("log_directory")
        try:
            job = _batch_class(settings, "Job")(name="tsvr-replay", log_directory=logs and stand_in, **options)
        except ValueError as error:
            raise UsageError(f"cluster.jobs: {error}") from None
    header = job.job_header.replace(stand_in, logs or "")
    lines = [job.shebang, header, *settings.prologue, f"cd {shlex.quote(str(Path.cwd()))} || exit"]
    return "\n".join([*lines, f"exec {shlex.join(command)}", ""])


def submit(settings: JobSettings, script: str) -> str:
    """Send a job script to the queue. Returns what the batch system says, which names the job."""
    job_class = _batch_class(settings, "Job")
    _refuse_missing(job_class)
    if settings.log_dir:
        _log_folder(settings).mkdir(parents=True, exist_ok=True)
    answer = subprocess.run(shlex.split(job_class.submit_command), input=script, capture_output=True, text=True)
    if answer.returncode:
        raise ClusterError(f"the batch system refused the job: {_last_line(answer.stderr or answer.stdout)}")
    return answer.stdout.strip()


async def _submitted(cluster: Any) -> None:
    await cluster


def _batch_class(settings: JobSettings, kind: str) -> Any:
    try:
        module = importlib.import_module(f"dask_jobqueue.{settings.system}")
    except ImportError:
        raise UsageError("batch jobs need the package dask-jobqueue; install tsvr[cluster]") from None
    return getattr(module, _CLASSES[settings.system] + kind)


def _refuse_missing(job_class: Any) -> None:
    if job_class.submit_command and not shutil.which(job_class.submit_command):
        raise UsageError(f"{job_class.submit_command} is not on the PATH; run this where jobs can be submitted")


def _job_options(settings: JobSettings, cores: int, walltime: float, name: str) -> dict[str, Any]:
    """One process a job: its threads run whole granules in children of their own, and compiled fits without the GIL."""
    hours, minutes = divmod(math.ceil(walltime / 60), 60)
    return {
        "job_name": name,
        "cores": cores,
        "processes": 1,
        "memory": settings.memory,
        "walltime": f"{hours:02}:{minutes:02}" + ("" if settings.system == "lsf" else ":00"),
        "queue": settings.queue,
        "account" if settings.system in ("slurm", "pbs") else "project": settings.account,
        "job_extra_directives": list(settings.directives) or None,
        "job_script_prologue": list(settings.prologue) or None,
        "log_directory": settings.log_dir and str(_log_folder(settings)),
    }


def _log_folder(settings: JobSettings) -> Path:
    folder = Path(settings.log_dir or ".").expanduser().resolve()
    if shlex.quote(str(folder)) != str(folder):  # dask-jobqueue puts it into the scripts without quotes
        raise UsageError(f"{folder} cannot stand in a job script; set cluster.jobs.log_dir to a plainer path")
    return folder


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
