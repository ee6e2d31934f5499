"""`tsvr replay`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from tsvr import runs
from tsvr.options import with_settings

if TYPE_CHECKING:
    from stream import Settings

_Redo = Annotated[bool, typer.Option("--redo", help="Thin again the granules that were done with another forecast.")]


@with_settings(*runs.REPLAY)
def command(inputs: runs.Inputs, output: runs.Output, settings: "Settings", redo: _Redo = False) -> None:
    """Thin an archive into a folder. Run again, it resumes; it exits 1 if any granule failed.

    Example: tsvr replay archive/ -o thinned --window 6h --step 3h
    """
    from stream.runs.replay import replay
    from tsvr.printing.progress import progress_bar

    started = time.perf_counter()
    runs.log_as_text()
    with progress_bar("Replaying") as progress:
        done = replay(inputs, output, settings, redo=redo, progress=progress, stop=runs.stop_on_signals())
    counts = {
        "thinned": done.events["thinned"] + done.events["reissued"],
        "of them reissued": done.events["reissued"],
        "made again": done.events["remade"],
        "done before": done.done_before,
        "of them with another forecast (see --redo)": len(done.other_forecast),
        "duplicate": done.events["duplicate"],
        "failed": len(done.failed),
        "with a lost file": done.events["lost"],
        "not in the windows": done.not_in_windows,
        "left for the next run": done.unfinished,
    }
    told = [f"{count:,} {name}" for name, count in counts.items() if count or name == "thinned"]
    print(f"granules  {', '.join(told)}")
    if done.read:
        print(f"kept      {done.kept:,} of {done.read:,} observations ({done.kept / done.read:.1%})")
    if settings.windows.length:
        troubles = {"failed": done.window_failures, "missing late data": done.missing_late_data}
        told = [f"{done.windows:,} written", *(f"{count:,} {name}" for name, count in troubles.items() if count)]
        print(f"windows   {', '.join(told)}")
    print(f"time      {time.perf_counter() - started:.1f} s")
    if done.stopped:
        print("stopped   run it again to finish")
        raise typer.Exit(130)
    if done.failed or done.window_failures or done.events["lost"]:
        raise typer.Exit(1)
