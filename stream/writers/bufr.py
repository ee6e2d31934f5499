"""BUFR: the kept subsets of the input, with every element as it was.

A message of the input becomes one of the output, or none, so its heading and its tables stay as they are.
"""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr
from dask.system import CPU_COUNT

from kernelcore.errors import DataError, UsageError
from stream import netcdf
from stream.formats.extras import load_eccodes
from stream.originals import ORIGINAL, Originals, records_used
from stream.settings.output import OutputSettings
from thinning.observations import DIMENSION
from thinning.settings import Settings

eccodes = load_eccodes("BUFR")

from stream.readers.containers.bufr.message import Message, read_messages  # noqa: E402

_AS_THEY_WERE = "BUFR output is the input's own subsets, as they were"
_MOST_THREADS = 4  # each holds an unpacked message, of up to 100 MB
_LOCAL_COUNT = "localNumberOfObservations"  # ECMWF's headings repeat the number of subsets


def check(dataset: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse what a copy of the input's subsets cannot be."""
    if settings.all_rows or settings.constants:
        raise UsageError(f"{_AS_THEY_WERE}, so it cannot take {'--all-rows' if settings.all_rows else '--constant'}")
    if "thinning_settings" in dataset.attrs:
        thinning = Settings.model_validate_json(dataset.attrs["thinning_settings"])
        if thinning.traits.averages or thinning.values == "fitted":
            wanted = f"the means of {thinning.method}" if thinning.traits.averages else "fitted values"
            raise UsageError(f"{_AS_THEY_WERE}, so it cannot hold {wanted}")
    if dataset.sizes[DIMENSION] and ORIGINAL not in dataset.variables:
        raise DataError(f"{_AS_THEY_WERE}, so it needs a BUFR file as the input of tsvr thin, replay or watch")


def write(parts: Sequence[tuple[xr.Dataset, OutputSettings]], path: Path, originals: Originals) -> None:
    """The inputs follow each other in the order of their first rows. Without rows the file is empty."""
    datasets = [dataset for dataset, _ in parts if dataset.sizes[DIMENSION]]
    keys = dict.fromkeys(int(key) for dataset in datasets for key in dataset.variables[ORIGINAL].values)
    with path.open("wb") as file:
        for key in keys:
            file.write(excerpt(originals[key].content, records_used(datasets, key)))


def excerpt(content: bytes, records: np.ndarray) -> bytes:
    """A file of some subsets of another. `records` count them from 0 through the whole file, and are in order."""
    messages, first = [], 0
    # ecCodes finds the messages among bulletin headings only in a real file.
    with netcdf.LOCK, tempfile.TemporaryFile() as file, ThreadPoolExecutor(_threads()) as threads:
        file.write(content)
        file.seek(0)
        for message in read_messages(file) if len(records) else ():
            begin, end = records.searchsorted([first, first + message.size])
            if end > begin:
                messages.append(threads.submit(_with_only, message, records[begin:end] - first))
            first += message.size
    return b"".join(message.result() for message in messages)


def _threads() -> int:
    """ecCodes is slow over the messages of a spectrum, so threads share them, if it was built for that."""
    is_safe = "ECCODES_THREADS" in eccodes.codes_get_features(eccodes.CODES_FEATURES_ENABLED).split()
    return min(CPU_COUNT, _MOST_THREADS) if is_safe else 1


def _with_only(message: Message, subsets: np.ndarray) -> bytes:
    if len(subsets) == message.size:
        return message.content
    try:
        message.unpack()
        eccodes.codes_set_array(message.handle, "extractSubsetList", (subsets + 1).tolist())
        eccodes.codes_set_long(message.handle, "doExtractSubsets", 1)
        if eccodes.codes_is_defined(message.handle, _LOCAL_COUNT):
            eccodes.codes_set_long(message.handle, _LOCAL_COUNT, len(subsets))
        return eccodes.codes_get_message(message.handle)
    except eccodes.CodesInternalError as error:
        raise DataError(f"ecCodes could not take the kept subsets out of a message ({error})") from None
