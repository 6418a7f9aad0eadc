"""Paths and URLs, as people write them."""

import os
import re
from pathlib import Path


def expanded(path: Path | str) -> Path:
    """As in a shell, a `~name` that is no user's stands for itself. pathlib would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(path: Path | str, start: Path) -> Path:
    return (start / expanded(path)).resolve()


def locate(location: str, start: Path) -> str:
    """A URL as it is, or a path made absolute. As in git, a colon before any slash means a URL."""
    return location if re.match(r"[^/]+:", location) else str(absolute(location, start))
