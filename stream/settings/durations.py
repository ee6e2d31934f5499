"""Lengths of time as people type them."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_UNITS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}
_TERM = r"(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*"
_CENTURY = 36_525 * 86_400


def to_seconds(value: Any) -> Any:
    """Read "90", "3min", "1h30min", "-3 hours" or "01:30:00" as seconds. A number is seconds already."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    sign = -1 if text.startswith("-") else 1
    text = text.lstrip("+-")
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        return sign * (int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3]))
    terms = re.findall(_TERM, text)
    units = [unit for _, unit in terms]
    if not terms or re.sub(_TERM, "", text) or not set(units) <= set(_UNITS) or (len(units) > 1 and "" in units):
        raise ValueError(f"{value!r} is not a length of time such as 30s, 3min, 6h or 7d")
    return sign * sum(float(number) * _UNITS[unit] for number, unit in terms)


Seconds = Annotated[float, BeforeValidator(to_seconds), Field(ge=-_CENTURY, le=_CENTURY)]
