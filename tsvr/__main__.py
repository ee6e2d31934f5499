"""Where the program starts."""

import atexit
import gc

from tsvr import app


def main() -> None:
    """Run `tsvr`."""
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit would add an eighth to thinning an orbit
    gc.set_threshold(100_000)  # at Python's 700, a tenth of a run goes on searching the libraries' objects for garbage
    app.main()


if __name__ == "__main__":
    main()
