import shutil
import subprocess
import sys
from pathlib import Path

import kernelcore

CALLER = """
from kernelcore.jit.decorators import compiled, is_cached
from sums.constants import STEP

@compiled
def add(x):
    return x + STEP
"""
RUN = "from sums.caller import add, is_cached; print(is_cached(add), add(1), len(add.for_python.stats.cache_hits))"


def test_cached_code_is_reused_until_a_constant_in_a_plain_file_changes(tmp_path):
    shutil.copytree(Path(kernelcore.__file__).parent, tmp_path / "kernelcore", ignore=shutil.ignore_patterns("__pyc*"))
    (tmp_path / "sums").mkdir()
    (tmp_path / "sums/caller.py").write_text(CALLER)

    def run(step):
        (tmp_path / "sums/constants.py").write_text(f"STEP = {step}")
        return subprocess.check_output([sys.executable, "-B", "-c", RUN], cwd=tmp_path, text=True).split()

    assert run(1) == ["False", "2", "0"]
    assert run(1) == ["True", "2", "1"]
    assert run(5) == ["False", "6", "0"]
