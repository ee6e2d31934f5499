"""The [cluster] table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from stream.settings.durations import Seconds
from stream.settings.paths import PathText
from thinning.settings import Table


def _one_line(text: str) -> str:
    if not text.replace("\t", " ").isprintable():
        raise ValueError("cannot hold a line break or a control character")
    return text


def _one_word(text: str) -> str:
    if not re.fullmatch(r"([\w@][\w.,:@%+=/-]*)?", text):
        raise ValueError("should be one word, of letters, digits and .,:@%+=/-; put anything else in `directives`")
    return text


# dask-jobqueue writes these into job scripts as they are, where anything more would be a command or another option.
_Line = Annotated[str, AfterValidator(_one_line)]
_Word = Annotated[str, AfterValidator(_one_word)]


class TlsSettings(Table):
    """The PEM files with which the client proves itself to a running scheduler, and checks it.

    Examples
    --------
    >>> TlsSettings(ca_file="ca.pem", cert="client.pem").cert
    'client.pem'
    """

    ca_file: PathText
    cert: PathText
    key: PathText | None = None  # by default in the certificate's file


class JobSettings(Table):
    """Workers that a batch system starts for one run. Each core of a job is one worker.

    Examples
    --------
    >>> JobSettings(system="slurm", count=2, cores=8, walltime="2h").walltime
    7200.0
    """

    system: Literal["slurm", "pbs", "lsf", "sge", "local"]
    count: int = Field(default=1, ge=1, le=10_000)
    max_count: int | None = Field(default=None, ge=1, le=10_000)  # adapt between `count` and this
    cores: int = Field(default=1, ge=1, le=1024)
    memory: _Line = "4GB"
    walltime: Seconds = Field(default=3600.0, ge=60)
    driver_walltime: Seconds = Field(default=86_400.0, ge=60)  # of the job that `tsvr submit` sends
    queue: _Word | None = None
    account: _Word | None = None
    interface: _Word | None = None  # the network of the scheduler and the workers
    directives: tuple[_Line, ...] = ()
    prologue: tuple[str, ...] = ()  # shell commands
    log_dir: Annotated[PathText, AfterValidator(_one_line)] | None = None

    @model_validator(mode="after")
    def _refuse_empty_range(self) -> Self:
        if self.max_count is not None and self.max_count < self.count:
            raise ValueError("max_count cannot be below count")
        return self


class ClusterSettings(Table):
    """Where the fits run. Nothing here changes a result.

    Examples
    --------
    >>> ClusterSettings(workers=4).is_distributed
    False
    >>> ClusterSettings(scheduler_file="scheduler.json").is_distributed
    True
    """

    workers: int | None = Field(default=None, ge=1, le=1024)  # here; by default the cores that the process may use
    scheduler: str | None = None
    scheduler_file: PathText | None = None
    tls: TlsSettings | None = None
    jobs: JobSettings | None = None
    shared_files: bool | None = None  # whether workers see the input and output folders; by default found out
    timeout: Seconds | None = Field(default=None, gt=0)  # how long to go without a scheduler or a worker

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        places = [name for name in ("workers", "scheduler", "scheduler_file", "jobs") if getattr(self, name)]
        if len(places) > 1:
            raise ValueError(f"{' and '.join(places)} each say where to run; give only one")
        if self.tls and not (self.scheduler or self.scheduler_file):
            raise ValueError("tls needs a scheduler or a scheduler_file; batch jobs get temporary credentials")
        return self

    @property
    def is_distributed(self) -> bool:
        return bool(self.scheduler or self.scheduler_file or self.jobs)
