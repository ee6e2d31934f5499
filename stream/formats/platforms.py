"""Satellites by one name, however a product spells it, and by their code in WMO common table C-5."""

import re

_NAMES = {
    3: "Metop-B",
    4: "Metop-A",
    5: "Metop-C",
    55: "Meteosat-8",
    56: "Meteosat-9",
    57: "Meteosat-10",
    61: "Sentinel-3A",
    64: "Sentinel-5P",
    65: "Sentinel-3B",
    66: "Sentinel-6A",
    70: "Meteosat-11",
    71: "Meteosat-12",
    122: "GCOM-W1",
    171: "MTSAT-1R",
    172: "MTSAT-2",
    173: "Himawari-8",
    174: "Himawari-9",
    206: "NOAA-15",
    209: "NOAA-18",
    223: "NOAA-19",
    224: "NPP",
    225: "NOAA-20",
    226: "NOAA-21",
    260: "Jason-1",
    261: "Jason-2",
    262: "Jason-3",
    270: "GOES-16",
    271: "GOES-17",
    272: "GOES-18",
    273: "GOES-19",
    523: "FY-3D",
    524: "FY-3E",
}
_OTHER_SPELLINGS = {"HMWR08": 173, "HMWR09": 174, "Suomi-NPP": 224, "S-NPP": 224, "N20": 225, "N21": 226, "S5P": 64}
_OTHER_SPELLINGS |= {"G16": 270, "G17": 271, "G18": 272, "G19": 273, "MET8": 55, "MET9": 56, "MET10": 57, "MET11": 70}
_UNLISTED = "satellite-"


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


_CODES = {_key(name): code for name, code in ({name: code for code, name in _NAMES.items()} | _OTHER_SPELLINGS).items()}


def platform_name(stated: str | float) -> str:
    """A satellite's usual name, from a WMO code or from text such as `MetOp-A ASCAT`."""
    code = satellite_code(stated) if isinstance(stated, str) else int(stated)
    return str(stated).strip() if code is None else _NAMES.get(code, f"{_UNLISTED}{code}")


def satellite_code(name: str) -> int | None:
    """A satellite's WMO code, if its name is known here."""
    if unlisted := re.fullmatch(rf"{_UNLISTED}(\d+)", name):
        return int(unlisted[1])
    return _CODES.get(_key(name)) or _CODES.get(_key(name.partition(" ")[0]))
