"""The messages of a GRIB file, through ecCodes."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from kernelcore.errors import DataError
from stream.forecast.fields import TIME_TYPE
from stream.formats.extras import load_eccodes

eccodes = load_eccodes("GRIB")


class Message:
    """The keys of one field."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __getitem__(self, key: str) -> Any:
        return eccodes.codes_get(self.handle, key)

    def get(self, key: str, default: Any = 0) -> Any:
        return self[key] if eccodes.codes_is_defined(self.handle, key) else default

    def degrees(self, key: str) -> float:
        return eccodes.codes_get_double(self.handle, f"{key}InDegrees")

    def time(self, date_key: str, time_key: str) -> np.ndarray:
        date, time = self[date_key], self[time_key]
        text = f"{date // 10_000:04}-{date // 100 % 100:02}-{date % 100:02}T{time // 100:02}:{time % 100:02}"
        try:
            return np.array([text], TIME_TYPE)
        except ValueError:
            raise DataError(f"a GRIB message has the impossible date {text}") from None


@contextlib.contextmanager
def messages_of(file: BinaryIO) -> Iterator[Iterator[Message]]:
    """The fields from a file's present position on, each valid until the next. NCEP packs several in one message."""

    def fields() -> Any:
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                yield Message(handle)
            finally:
                eccodes.codes_release(handle)

    eccodes.codes_grib_multi_support_on()
    try:
        with contextlib.closing(fields()) as messages:
            yield messages
    except eccodes.PrematureEndOfFileError:
        raise DataError("cut short: the last GRIB message is incomplete") from None
    except eccodes.CodesInternalError as error:
        raise DataError(f"damaged GRIB, or a kind that ecCodes cannot read ({error})") from None
    finally:
        eccodes.codes_grib_multi_support_reset_file(file)
        eccodes.codes_grib_multi_support_off()
