"""How much of an error in the background comes out in the fitted values, as in docs/method/method.md."""

import numpy as np

import stream
import thinning
from tests.support.real_data import DATA
from thinning.companions import BACKGROUND, RAW

NAME = "eastward_wind"
KM_PER_DEGREE = 111.2


def main() -> None:
    path = next(DATA.glob("ascat-25km/*45145*"), None)
    winds = stream.read(path) if path else stream.simulate()
    for wavelength in (100, 400):
        wave = np.sin(2 * np.pi * KM_PER_DEGREE * winds["lat"] / wavelength)
        spoilt = winds.assign({BACKGROUND.of(NAME): winds[BACKGROUND.of(NAME)] + wave}).assign_coords(wave=wave)
        for keep in (0.02, 0.1):
            for model_grid in (0, 50):
                kept = thinning.thin(spoilt, keep=keep, model_grid=model_grid)
                share = np.polyfit(kept["wave"], kept[NAME] - kept[RAW.of(NAME)], 1)[0]
                print(f"{wavelength} km, {keep:.0%} kept, model grid {model_grid}: {share:.0%}")


if __name__ == "__main__":
    main()
