"""Where the real satellite files and measured records are."""

import os
from pathlib import Path

DATA = Path(os.environ.get("TSVR_DATA", Path(__file__).parents[3] / "shared" / "data"))
