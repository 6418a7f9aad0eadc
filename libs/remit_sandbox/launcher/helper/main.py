"""The helper fills the volumes, watches the sandbox, empties it, and sends back the changes."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from select import select
from threading import Event
from typing import IO

from ..plan import USER
from ..streams import copy_in, copy_out, forward, in_background
from ..watching import POLL_SECONDS, watch
from .gate import open_gate, open_stdin
from .link import CONTROL, STDERR, STDIN, STDOUT, STOP, Channel, Link
from .mirror import Mirror
from .protocol import (
    READY,
    FillRequest,
    WatchReport,
    WatchRequest,
    read_entries,
    read_line,
    send,
    send_line,
    unpack,
)
from .resources import ResourceMonitor, changes, scan


def _read(silence_seconds: float, size: int) -> bytes:
    """Read standard input, which counts as ended once the launcher has been silent for too long."""
    data = b""
    while len(data) < size and select([0], [], [], silence_seconds)[0]:
        if not (chunk := os.read(0, size - len(data))):
            break
        data += chunk
    return data


def main(silence_seconds: float) -> None:
    if os.getpid() != 1:
        sys.exit("the helper kills every process that it sees, so it must be a container's pid 1")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # or the sandbox's orphans would stay as zombies
    link = Link(partial(_read, silence_seconds), _write)
    link.start(silence_seconds)
    in_background(_serve, link)
    link.broken.wait()
    os._exit(0)


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _serve(link: Link) -> None:
    source, sink = link.fixed[CONTROL].buffered()
    try:
        fill_volumes(FillRequest(*read_line(source)), source)
        send_line(sink, READY)
        sink.flush()
        _run(link, WatchRequest(*read_line(source)), sink)
        sink.flush()
    except Exception as error:  # noqa: BLE001 (the launcher reports it)
        if not link.broken.is_set():  # A reason means that another helper would fail too.
            print(error, file=sys.stderr, flush=True)
        os._exit(1)


def _run(link: Link, request: WatchRequest, sink: IO[bytes]) -> None:
    stop = link.fixed[STOP].abandoned
    gate, stdout, stderr = open_gate()
    for number, port in enumerate(request.ports):
        listener = socket.create_server(("127.0.0.1", port))
        in_background(forward, listener, partial(_open, link, number))
    send_line(sink, READY)
    sink.flush()
    # This overlaps with the engine starting the sandbox, whose command waits at the gate.
    before = {root: scan(root, layers) for root, layers in request.writable.items()}

    while (pid := gate.wait(POLL_SECONDS)) is None and not stop.is_set():
        pass
    if not pid:
        send_line(sink, WatchReport(started=False, seconds=0, limit=None))
        return
    monitor = ResourceMonitor(request, int(pid), before)
    in_background(monitor.watch_disk)
    in_background(copy_in, link.fixed[STDIN], open_stdin(int(pid)))
    in_background(copy_out, stdout, link.fixed[STDOUT])
    in_background(copy_out, stderr, link.fixed[STDERR])

    mirror, ended = None, Event()
    if root := request.mirrored:
        mirror = Mirror(root, request.writable[root], before[root], request.disk_bytes)
        mirroring = in_background(mirror.run, sink, ended)

    started = time.monotonic()
    # Once more at the end, since a limit may be what ended the shell.
    limit = watch(gate, monitor.crossed, stop, request.seconds) or monitor.crossed()
    seconds = time.monotonic() - started
    _kill_the_rest()
    if mirror and request.mirrored:
        ended.set()
        mirroring.join()
        before[request.mirrored] = mirror.on_host

    after = monitor.final_scan()
    send_line(sink, WatchReport(True, seconds, limit or ("disk" if after is None else None)))
    for root in request.returned:
        send(sink, root, () if after is None else changes(root, before[root], after[root]))


def _open(link: Link, number: int) -> Channel:
    """Open a channel. Its first byte says which port was dialled."""
    channel = link.open()
    channel.sendall(bytes([number]))
    return channel


def _kill_the_rest() -> None:
    with suppress(ProcessLookupError):
        while True:
            os.kill(-1, signal.SIGKILL)
            time.sleep(0.002)


def fill_volumes(request: FillRequest, source: IO[bytes]) -> None:
    if request.user is not None:
        _add_user(*request.user)
    for place in request.places:
        Path(place).parent.mkdir(parents=True, exist_ok=True)
        unpack(source, place, read_entries(source))
    for name, target in request.links:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).unlink(missing_ok=True)
        Path(name).symlink_to(target)
    for folder in request.folders:
        Path(folder).mkdir(parents=True, exist_ok=True)


def _add_user(etc: str, home: str, workdir: str) -> None:
    """Tools such as initdb need their user to have a name, and git distrusts root's folders."""
    _prepend(Path(etc, "passwd"), f"agent:x:{USER}:{USER}::{home}:/bin/sh\n")
    _prepend(Path(etc, "group"), f"agent:x:{USER}:\n")
    _prepend(Path(etc, "gitconfig"), f"[safe]\n\tdirectory = {workdir}\n")
    # The engine mounts its own over these, and Podman cannot make a place for them.
    for name in ("hosts", "hostname", "resolv.conf"):
        if not os.path.lexists(Path(etc, name)):
            Path(etc, name).touch()


def _prepend(file: Path, first: str) -> None:
    rest = file.read_bytes() if file.is_file() else b""
    file.unlink(missing_ok=True)
    file.write_bytes(first.encode() + rest)
    file.chmod(0o644)
