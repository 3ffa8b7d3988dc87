"""What the black-box tests use to run kernelsfs and look at what it did."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TESTS = REPOSITORY / "tests"
BINARY = Path(os.environ.get("KERNELSFS_BIN", REPOSITORY / "build/kernelsfs")).resolve()
