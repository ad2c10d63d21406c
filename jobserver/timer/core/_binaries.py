"""Where the compiled modules are. `setup.py` runs this file too, so it imports nothing of the package."""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from zlib import crc32

CORE = Path(__file__).parent
MODULES = sorted(path.stem for path in CORE.glob("*.pxd"))

# It is named after the sources, so that nobody who edits one runs a stale binary.
_sources = b"".join((CORE / f"{module}.{kind}").read_bytes() for module in MODULES for kind in ("py", "pxd"))
FOLDER = CORE / f"compiled_{crc32(_sources):08x}"


def all_built() -> bool:
    """Compiled modules reach into each other's fields, so they can't be mixed with uncompiled ones."""
    return FOLDER.is_dir() and all((FOLDER / f"{module}{EXTENSION_SUFFIXES[0]}").exists() for module in MODULES)
