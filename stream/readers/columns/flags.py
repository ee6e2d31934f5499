"""What CF's attributes `flag_values`, `flag_masks` and `flag_meanings` say about a variable.

They are put on three kinds of variable: a flag that judges another variable, a variable of classes, and a measurement
that has a few codes among its numbers, such as 254 for land in a concentration of sea ice.
"""

import functools
import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from thinning.points.as_measured import is_described_as_classes

_FLAG_NAME = re.compile(r"(?i)(^|[^a-z])(q[acf]|dqf)($|[^a-z])|qual|status")
_STATUS_FLAG = re.compile(r"(status|quality)_flag$")
# These are searched for in a meaning whose words are set apart by spaces.
_FAULT = (
    r"bad|fail\w*|invalid|suspect\w*|questionable|doubtful|dubious|poor|degraded|errors?|erroneous|missing|"
    r"unusable|unreliable|reject\w*|worst|out of range"
)
_MERIT = r"good|pass(ed)?|valid|ok(ay)?|best|excellent|acceptable|usable|reliable|nominal|high quality|success\w*"
_BAD = re.compile(
    rf"(?<!no )(?<!not )\b({_FAULT})\b|\b(not|non) ({_MERIT})\b|low quality|no (data|retrieval)|not use\b"
)
_GOOD = re.compile(rf"\b({_MERIT})\b|\b(no|not) ({_FAULT})\b")
_UNTESTED = re.compile(r"\b(no qc|not (evaluated|checked|tested)|unchecked|untested)\b")


def listed_numbers(attribute: Any) -> list[Any]:
    """The numbers in an attribute, which may spell them as text."""
    values = np.ravel(attribute)
    if values.dtype.kind in "fiu":
        return values.tolist()
    try:
        return [float(word) for word in re.split(r"[\s,]+", " ".join(values.astype(str)).strip())]
    except ValueError:
        return []


def has_flag_attributes(attributes: Mapping[str, Any]) -> bool:
    return any(key.startswith("flag_") for key in attributes)


def is_measurement_with_codes(name: str, attributes: Mapping[str, Any]) -> bool:
    """Whether the attributes show that a variable is a measurement, and so that its `flag_values` are codes."""
    codes = listed_numbers(attributes.get("flag_values", ()))
    if not codes or "flag_masks" in attributes or _FLAG_NAME.search(name) or is_status_flag(attributes):
        return False
    limits = [
        number
        for key in ("valid_range", "valid_min", "valid_max")
        for number in listed_numbers(attributes.get(key, ()))
    ]
    if len(limits) > 1 and not any(min(limits) <= code <= max(limits) for code in codes):
        return True
    if listed_numbers(attributes.get("scale_factor", 1)) != [1]:
        return True
    is_quantity = "standard_name" in attributes or not is_described_as_classes(name, attributes)
    is_enumeration = {0, 1} <= set(codes) or {1, 2} <= set(codes)
    return is_quantity and not is_enumeration and not _is_named_for_classes(name, attributes)


def missing_codes(name: str, attributes: Mapping[str, Any], stored: np.ndarray | None = None) -> list[float]:
    """The `flag_values` of a measurement. Where the attributes leave it open, the stored numbers may show it is one."""
    codes = listed_numbers(attributes.get("flag_values", ()))
    if not codes or is_measurement_with_codes(name, attributes):
        return codes
    if stored is None or stored.dtype.kind not in "fiu" or "flag_masks" in attributes or _FLAG_NAME.search(name):
        return []
    # Among classes there may be a fill value and a stray, but hardly more.
    has_others = len(np.setdiff1d(stored[np.isfinite(stored)], codes)) > len(codes) + 2
    return codes if has_others and not _is_named_for_classes(name, attributes) else []


def _is_named_for_classes(name: str, attributes: Mapping[str, Any]) -> bool:
    return is_described_as_classes(name, {key: value for key, value in attributes.items() if key != "flag_values"})


def is_status_flag(attributes: Mapping[str, Any]) -> bool:
    """Whether the standard name says that a variable is a flag of quality."""
    return bool(_STATUS_FLAG.search(str(attributes.get("standard_name", "")).strip()))


def rejecting_tests(attributes: Mapping[str, Any]) -> dict[str, str] | None:
    """The tests of a flag, such as `== 4` or `& 6`, that find the values which its meanings call bad.

    Each comes with those meanings. None says that the meanings do not tell good from bad.

    >>> rejecting_tests({"flag_values": [1, 2, 4], "flag_meanings": "good_data probably_good_data bad_data"})
    {'== 4': 'bad_data'}
    """
    meanings = str(attributes.get("flag_meanings", "")).split()
    masks, values = (listed_numbers(attributes.get(key, ())) for key in ("flag_masks", "flag_values"))
    if not meanings or any(each and len(each) != len(meanings) for each in (masks, values)):
        return None
    words = [re.sub(r"[\W_]+", " ", meaning.lower()) for meaning in meanings]
    bad = [bool(_BAD.search(each)) for each in words]
    good = [bool(_GOOD.search(each)) and not is_bad for each, is_bad in zip(words, bad, strict=True)]
    if masks:
        # A test of bits can only say that a row is bad when one is set.
        are_set = [bool(value) for value in values or masks]
        if any(is_good if is_set else is_bad for is_set, is_good, is_bad in zip(are_set, good, bad, strict=True)):
            return None
        bits = functools.reduce(operator.or_, (int(mask) for mask in np.compress(bad, masks)), 0)
        return {f"& {bits}": ", ".join(np.compress(bad, meanings))} if bits else None
    if any(good):  # then a value must be called good, or untested, to pass
        bad = [not is_good and not _UNTESTED.search(each) for each, is_good in zip(words, good, strict=True)]
    elif not any(bad):
        return None
    return {
        f"== {value:.15g}": meaning for value, meaning, is_bad in zip(values, meanings, bad, strict=False) if is_bad
    }
