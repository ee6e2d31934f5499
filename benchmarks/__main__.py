"""Run every benchmark, each in a process of its own."""

import pkgutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
OWN_TARGETS = {"__main__", "paper", "slurm", "soak"}

failed = []
for module in pkgutil.iter_modules([str(FOLDER)]):
    source = FOLDER / module.name / "__main__.py" if module.ispkg else FOLDER / f"{module.name}.py"
    if module.name not in OWN_TARGETS and source.exists() and "def main(" in source.read_text():
        print(f"\n== {module.name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{module.name}"]).returncode:
            failed.append(module.name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
