"""What the profile `goes-abi` leaves to the file: which bits of `DQF` judge a pixel, since that differs by product."""

import re

import numpy as np

from stream.readers.containers.container import Container
from stream.settings.profile import Profile

_JUDGEMENT = re.compile(r"(?i)good|bad|valid|degrade|quality|fail|error|missing|usable|range|exceed|no_|cloudy")


def complete(profile: Profile, container: Container) -> Profile:
    """The profile with a screen that passes over the bits which only inform, such as one for day or night."""
    about = flags.attributes if (flags := container.get("DQF")) else {}
    masks = np.ravel(about.get("flag_masks", ()))
    meanings = str(about.get("flag_meanings", "")).split()
    if masks.dtype.kind not in "iu" or len(masks) != len(meanings):
        return profile
    masks = masks.view(f"u{masks.itemsize}")
    judging = int(np.bitwise_or.reduce(masks[[bool(_JUDGEMENT.search(meaning)) for meaning in meanings]]))
    if not judging or judging == np.bitwise_or.reduce(masks):
        return profile
    return profile.model_copy(update={"reject": (f"DQF & {judging}",)})
