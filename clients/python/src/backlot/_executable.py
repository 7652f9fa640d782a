"""Finds the `backlot` executable."""

import os
import shutil
from importlib import metadata

from ._errors import BacklotError


def find_executable() -> str:
    """`BACKLOT_BIN`, or else the one that came with this package, or else the one on `PATH`."""
    if chosen := os.environ.get("BACKLOT_BIN"):
        if found := shutil.which(chosen):
            return os.path.abspath(found)
        raise BacklotError(f"BACKLOT_BIN is {chosen}, which is not an executable")
    if found := _installed() or shutil.which("backlot"):
        return os.path.abspath(found)
    raise BacklotError("there is no backlot executable; install the wheel, or set BACKLOT_BIN")


def _installed() -> str | None:
    try:
        files = metadata.files("backlot") or []
    except metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name == "backlot")
    return next(filter(shutil.which, paths), None)
