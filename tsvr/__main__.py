"""Where the program starts."""

import atexit
import gc

from tsvr import app


def main() -> None:
    """Run `tsvr`."""
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit would add an eighth to thinning an orbit
    app.main()


if __name__ == "__main__":
    main()
