"""Running a program under bwrap, on this host as it is."""

import shutil
import sys
import tempfile
from pathlib import Path


def on_this_host():
    """Not a bind of `/`, which fails if Docker meanwhile unmounts something in /var or /run."""
    tops = [path for path in Path("/").iterdir() if path.name not in {"var", "run"}]
    own = sys.prefix, sys.base_prefix, Path(__file__).parents[2], tempfile.gettempdir()
    paths = map(str, (*tops, *own, "/run/docker.sock", "/var/run/docker.sock"))
    return [shutil.which("bwrap"), *(word for it in paths for word in ("--dev-bind-try", it, it))]
