"""Creates one bubblewrap sandbox, watches it, kills what is left, and reports.

The report is sent only when every process in the sandbox is gone. If the launcher is killed, the
kernel kills the sandbox too.
"""

import json
import math
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from select import select

from ..files import NOBODY, hand_over, hand_over_written, reopen, writable_region
from ..parent import Answer, Parent, ended
from ..plan import Plan
from ..streams import Stdio, dial, forward, in_background
from ..watching import Gate, watch
from .arguments import command_line, etc_files, explain_refusal
from .namespaces import enter_own, fence, listen_inside, stage
from .watchdog import Watchdog


def run(plan: Plan, caller: Parent) -> Answer:
    bwrap = None
    try:
        # Opened first, because a shell can name only the descriptors below ten.
        gate, inner_gate = socket.socketpair()
        stdio, info = Stdio(plan), _in_memory("")
        with inner_gate:
            bwrap = _spawn(plan, stdio, inner_gate.fileno(), info)
        answer = _supervise(plan, caller, bwrap, gate, stdio, info)
    except (OSError, subprocess.CalledProcessError) as error:
        answer = {"unavailable": explain_refusal(str(error))}, b""
    # A signal to the command gives a code above 128. Nothing in the sandbox can signal bwrap.
    if bwrap and (code := bwrap.poll() or 0) < 0:
        return {"died": f"the sandbox was killed from outside, by signal {-code}"}, b""
    return answer


def _supervise(
    plan: Plan,
    caller: Parent,
    bwrap: subprocess.Popen[bytes],
    gate: socket.socket,
    stdio: Stdio,
    info: int,
) -> Answer:
    if not gate.recv(1):
        stdio.start()
        stdio.finish()
        bwrap.wait()
        raise OSError(str(stdio.transcript).strip())

    init = json.loads(os.pread(info, 4096, 0))["child-pid"]
    handle = os.pidfd_open(init)
    writable, changes = writable_region(plan.binds), writable_region(plan.binds, changes=True)
    try:
        # All listeners come first, because making one forks and must precede any thread.
        listeners = [(listen_inside(init, port), path) for port, path in plan.ports]
        for listener, path in listeners:
            in_background(forward, listener, partial(dial, path))
        in_background(caller.listen)
        # At random, so that sandboxes do not all crowd the first cores.
        cores = sorted(os.sched_getaffinity(0), key=lambda _: os.urandom(4))
        os.sched_setaffinity(init, cores[: math.ceil(plan.cpus)])
        watchdog = Watchdog(plan, init, changes)
        in_background(watchdog.watch_disk)
        stdio.start()
        started = time.monotonic()
        limit = watch(
            Gate(gate.fileno(), gate.fileno()),
            lambda: stdio.crossed() or watchdog.crossed(),
            caller.gone,
            plan.seconds,
        )
        seconds = time.monotonic() - started
    finally:
        # The kernel kills the rest of a namespace before its first process can be waited for.
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        select([handle], [], [])  # bwrap waits for it too, unless bwrap was killed.
        bwrap.wait()
        reopen(writable, changes)

    stdio.finish()
    limit = limit or stdio.crossed() or ("disk" if watchdog.over_disk_at_end() else None)
    return ended(bwrap.returncode, seconds, limit, bytes(stdio.transcript))


def _spawn(plan: Plan, stdio: Stdio, gate: int, info: int) -> subprocess.Popen[bytes]:
    roots = {bind.root: bind.root for bind in plan.binds}
    # Drop root. Mapped to another id in a user namespace, it would still own root's files and be
    # exempt from the process limit.
    user = NOBODY if os.geteuid() == 0 else None
    in_overlay = any(bind.upper for bind in plan.binds)
    if user is None and in_overlay:  # So this host lets us mount.
        enter_own()
    if user is not None or in_overlay:
        roots = stage(roots)
        plan = _with_files_fenced(plan, roots)
    if user is not None:
        hand_over({bind.root for bind in plan.binds if bind.disposable and not bind.upper})
        for root, upper in {(bind.root, bind.upper) for bind in plan.binds if bind.upper}:
            hand_over_written(root, upper)
        for end in stdio.inner:
            os.fchown(end, user, user)  # or /dev/stderr could not be opened
    files = {path: _in_memory(text) for path, text in etc_files(plan).items()}
    stdin, stdout, stderr = stdio.inner
    return subprocess.Popen(
        command_line(plan, roots, files, gate, info),
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        pass_fds=(gate, info, *files.values()),
        env={},
        cwd="/",
        umask=0o022,
        start_new_session=True,
        user=user,
        group=user,
        extra_groups=None if user is None else (),
    )


def _with_files_fenced(plan: Plan, staged: dict[str, str]) -> Plan:
    """What is left for bwrap, which would read the whole mount table again for each file."""
    left = []
    for bind in plan.binds:
        if bind.path != "." and not bind.writable and Path(bind.root, bind.path).is_file():
            fence(staged[bind.root], bind.path)
        else:
            left.append(bind)
    return plan._replace(binds=left)


def _in_memory(text: str) -> int:
    descriptor = os.memfd_create("etc")
    os.pwrite(descriptor, text.encode(), 0)
    return descriptor
