"""`python -m benchmarks [FOLDER ...]` runs every benchmark of these folders, each in a process of its own."""

import pkgutil
import subprocess
import sys
from pathlib import Path

FOLDERS = ("quality", "granules", "reading", "runs", "commands", "identifying")  # the trials take too long
NEEDS_ARGUMENTS = "paper"

failed = []
for folder in sys.argv[1:] or FOLDERS:
    for module in pkgutil.iter_modules([str(Path(__file__).with_name(folder))]):
        name = f"benchmarks.{folder}.{module.name}"
        if module.name != NEEDS_ARGUMENTS:
            print(f"\n== {name}", flush=True)
            if subprocess.run([sys.executable, "-m", name]).returncode:
                failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
