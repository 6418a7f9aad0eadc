"""Runs a command as a non-root user, with no network and bounded resources."""

from remit_sandbox.access import Access, everything, locked, reading, writing
from remit_sandbox.bubblewrap import Bubblewrap
from remit_sandbox.denials import denied_paths
from remit_sandbox.docker import Docker, engine_version, pin_image, sweep
from remit_sandbox.interface import (
    HOME,
    RELAY_URL,
    WORKSPACE,
    Bounds,
    CallerSilent,
    Limit,
    Mount,
    Outcome,
    Room,
    SandboxDied,
    SandboxUnavailable,
)
from remit_sandbox.launch import Driver
from remit_sandbox.launcher.files import hand_over, hand_over_written
from remit_sandbox.launcher.output import BoundedOutput, shorten
from remit_sandbox.overlay import Overlay, allow_overlays, discard, has_overlays, link_tree

__all__ = [
    "HOME",
    "RELAY_URL",
    "WORKSPACE",
    "Access",
    "BoundedOutput",
    "Bounds",
    "Bubblewrap",
    "CallerSilent",
    "Docker",
    "Driver",
    "Limit",
    "Mount",
    "Outcome",
    "Overlay",
    "Room",
    "SandboxDied",
    "SandboxUnavailable",
    "allow_overlays",
    "denied_paths",
    "discard",
    "engine_version",
    "everything",
    "hand_over",
    "hand_over_written",
    "has_overlays",
    "link_tree",
    "locked",
    "pin_image",
    "reading",
    "shorten",
    "sweep",
    "writing",
]
