"""Making files of certain names do to their reader what a damaged file can do to a C library."""

import os

_ON_START = """
import ctypes, os, sys

def on_open(event, arguments):
    name = os.path.basename(arguments[0]) if event == "open" and isinstance(arguments[0], (str, os.PathLike)) else ""
    if name == "crash.nc":
        ctypes.string_at(0)
    if name == "hang.nc":
        os.close(os.open(os.environ["HANGING"], os.O_CREAT))
        ctypes.PyDLL(None).sleep(1000)  # with the GIL held
    if name == "killer.nc":
        os.kill(os.getppid(), 9)  # the Dask worker

sys.addaudithook(on_open)
"""


def with_faults(folder):
    """An environment for a process. The file `hanging` appears in the folder once a reader hangs."""
    (folder / "site").mkdir()
    (folder / "site" / "sitecustomize.py").write_text(_ON_START)
    search_path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": search_path, "HANGING": str(folder / "hanging")}
