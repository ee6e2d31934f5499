"""Where the program starts: what must come before the commands and their libraries are imported."""

import atexit
import gc
import sys


def main() -> None:
    """Run `tsvr`."""
    # Collecting while the libraries load, and again at exit, would be a quarter of a short run.
    atexit.register(gc.freeze)
    if sys.argv[1:2] in (["replay"], ["watch"]):
        gc.set_threshold(200_000)  # a driver loads few libraries, and may live long
        from stream.parallel.children import spare_child

        with spare_child("stream.runs.work"):
            _run_command()
    else:
        gc.set_threshold(1_000_000)
        _run_command()


def _run_command() -> None:
    from tsvr import app

    app.main()


if __name__ == "__main__":
    main()
