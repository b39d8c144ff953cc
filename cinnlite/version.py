"""Which cinnlite this is."""

import hashlib
from functools import cache
from pathlib import Path

VERSION = "0.1.0"


@cache
def source_hash() -> str:
    """A hash of the package's source, which changes whenever its output may."""
    root, digest = Path(__file__).parent, hashlib.sha256()
    packages = [root, *sorted(init.parent for init in root.glob("*/__init__.py"))]
    for package in packages:
        files = package.glob("*") if package is root else package.rglob("*")
        for path in sorted(path for path in files if path.suffix in (".py", ".c")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
