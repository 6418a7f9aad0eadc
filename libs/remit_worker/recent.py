"""The sources that a worker has lately checked, so that its next job need not check them again."""

import shutil
import time
from pathlib import Path

MOST_KEPT = 4
IDLE_SECONDS = 3600


class RecentSources:
    """`folder` is one process's own. Nothing in it is flushed, so it must not outlive that process.

    A job takes hard links to what it needs without yielding, so no removal can cut across one.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._used_at: dict[str, float] = {}

    def place_for(self, digest: str) -> Path:
        """Where the checked objects of the bundle with this digest are, or are to go."""
        self._used_at.pop(digest, None)
        self._used_at[digest] = time.monotonic()
        self.trim()
        return self._folder / digest

    def trim(self, idle_seconds: float = IDLE_SECONDS) -> None:
        since, latest = time.monotonic() - idle_seconds, list(self._used_at.items())[-MOST_KEPT:]
        self._used_at = {digest: at for digest, at in latest if at > since}
        for kept in list(self._folder.glob("*")):
            if kept.name not in self._used_at:
                # Renamed first: half of it must never be taken for the whole.
                shutil.rmtree(kept.rename(kept.with_suffix(".old")))
