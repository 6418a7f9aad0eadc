"""Tells whether a running stack was started from the code that is installed now."""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from pkgutil import iter_modules

from remit_config.home import Home, write_private


def record(home: Home) -> None:
    write_private(_file(home), _installed())


def is_installed(home: Home) -> bool:
    return _file(home).exists() and _file(home).read_text("ascii") == _installed()


def _file(home: Home) -> Path:
    return home.stack / "version"


def _installed() -> str:
    """A digest of the source, since installs from git share a version number."""
    digest = hashlib.sha256()
    for name in sorted(each.name for each in iter_modules()):
        if name.partition("_")[0] == "remit" and (spec := find_spec(name)):
            for folder in spec.submodule_search_locations or ():
                for file in sorted(Path(folder).rglob("*.py")):
                    digest.update(file.read_bytes())
    return digest.hexdigest()
