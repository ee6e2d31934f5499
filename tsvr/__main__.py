"""Where the program starts: what must come before the commands and their libraries are imported."""

import atexit
import gc
import sys


def main() -> None:
    """Run `tsvr`."""
    # Collecting while the libraries load, and again at exit, would be a quarter of a short run.
    is_driver = sys.argv[1:2] in (["replay"], ["watch"])  # which loads few libraries, and may live long
    gc.set_threshold(200_000 if is_driver else 1_000_000)
    atexit.register(gc.freeze)
    if is_driver:
        from stream.parallel.template import start_template

        start_template("stream.runs.work")  # which loads on one core while this process does on another

    from tsvr import app

    app.main()


if __name__ == "__main__":
    main()
