"""What a sandbox driver is given, and what it returns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from remit_contracts.terms.environment import SandboxService
from remit_sandbox.access import Access

WORKSPACE = "/workspace"
HOME = "/home/agent"
# Below the ephemeral range, and not a port that a project's own test servers are likely to want.
RELAY_PORT = 17368
RELAY_URL = f"http://127.0.0.1:{RELAY_PORT}"

Limit = Literal["time", "memory", "processes", "disk", "output"]


class SandboxUnavailable(Exception):
    """The host could not provide the sandbox. This says nothing about the command."""


class SandboxDied(SandboxUnavailable):
    """The sandbox was killed from outside, or its launcher crashed. Another may well work."""


class CallerSilent(SandboxUnavailable):
    """The sandbox was killed because its caller sent no heartbeat for `silence_seconds`."""


@dataclass(frozen=True)
class Bounds:
    """Limits for one run. Threads count as processes, and disk is what the run adds.

    `cpus` slows a run and never stops it. `silence_seconds` limits the caller: it is how long the
    caller's event loop may stall, as it does in a paused process.
    """

    seconds: float = 1800
    memory_bytes: int = 2 * 2**30
    processes: int = 256
    disk_bytes: int = 4 * 2**30
    output_bytes: int = 16 * 2**20
    cpus: float = 2
    silence_seconds: float | None = None


@dataclass(frozen=True)
class Mount:
    """A host file or folder, seen at `target`. A read-only one must be readable by any user."""

    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Room:
    """The specification of a sandbox: all that a command can see and do.

    The workspace, `home` and writable mounts must be disposable copies, since a driver may change
    their owner. Without `home`, HOME is empty and temporary. `env` overrides a small fixed
    environment, and `path` goes first on PATH.

    `relay` is a unix socket on the host, which the command reaches at RELAY_URL. `ports` are more
    such sockets, by port. The sandbox has no other network.

    If the workspace is in an overlay, `upper` is where that keeps the workspace's changes. The rest
    must belong to the sandbox's user already.
    """

    workspace: Path
    access: Access
    bounds: Bounds
    mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    relay: Path | None = None
    home: Path | None = None
    path: tuple[str, ...] = ()
    ports: Mapping[int, Path] = field(default_factory=dict)
    services: Mapping[str, SandboxService] = field(default_factory=dict)
    upper: Path | None = None


@dataclass(frozen=True)
class Outcome:
    """How a run ended. One that crossed a limit never has exit code 0."""

    exit_code: int
    output: bytes  # the head and tail of standard output and standard error
    seconds: float
    limit: Limit | None

    @property
    def text(self) -> str:
        """The output without colours, which some projects' settings force on."""
        return re.sub(r"\x1b\[[0-9;]*m", "", self.output.decode(errors="replace"))
