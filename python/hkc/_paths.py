"""Finds the native libraries and the command."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

ADVICE = "install the package with pip, or name a build folder in HKC_BUILD"


def find_native(file: str) -> str | None:
    """A packaged copy stands alone, so that an installed package never mixes with a build."""
    packaged = _PACKAGE / "native"
    build = Path(os.environ.get("HKC_BUILD") or _PACKAGE.parent.parent / "build")
    path = (packaged if packaged.is_dir() else build) / file
    return str(path) if path.is_file() else None
