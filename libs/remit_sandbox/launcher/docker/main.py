"""Creates one Docker sandbox, fills it, runs it, copies the changes back, and removes it."""

import os
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory

from docker.types import Mount

from ..helper.link import STDERR, STDIN, STDOUT, STOP, Link
from ..helper.protocol import GATE, INTERIM, FileEntry, WatchReport, WatchRequest, read_line
from ..parent import Answer, Parent, ended
from ..plan import Plan
from ..streams import Duplex, Stdio, carry, copy_in, copy_out, dial, in_background
from .cache import cached
from .client import (
    FAILURES,
    TIMEOUT_SECONDS,
    connect,
    explain,
    find_image,
    remove_container,
    require_features,
)
from .container import ExitWaiter, Pod
from .helper import Helper, HelperFailed, start_helper
from .labels import for_run
from .layout import Layout
from .transfer import apply_changes, outgoing

_POLL_SECONDS = 0.02
_FLUSH_SECONDS = 1


class _CallerGone(Exception):
    """The caller hung up before the command had started."""


def run(plan: Plan, caller: Parent) -> Answer:
    in_background(caller.listen)
    was_cut = False
    try:
        with ExitStack() as stack:
            try:
                return _run(plan, caller, stack)
            except ConnectionError:
                # The helper or the engine went away. Clearing up may then fail in other ways.
                was_cut = True
                raise
    except _CallerGone:
        return ended(None, 0, None, b"")
    except (*FAILURES, subprocess.CalledProcessError) as error:
        fault = "died" if was_cut and not isinstance(error, HelperFailed) else "unavailable"
        return {fault: f"the Docker sandbox failed: {explain(error)}"}, b""


def _run(plan: Plan, caller: Parent, stack: ExitStack) -> Answer:
    api = connect(plan.engine)
    info = api.info()
    require_features(info)
    image = find_image(api, plan.program, caller.gone.is_set)
    until_gone = partial(_until_gone, caller)
    empty = stack.enter_context(TemporaryDirectory(prefix="remit-"))
    declared = image["Config"].get("Volumes") or ()
    layout = Layout(plan, empty, declared, partial(cached, api, until_gone=until_gone))
    if caller.gone.is_set():
        raise _CallerGone

    labels = for_run(plan.seconds)
    places = [GATE, *(volume.place for volume in layout.volumes.values() if volume.place)]
    volumes = [Mount(place, None, labels=labels, no_copy=True) for place in places]
    helper = stack.enter_context(start_helper(api, volumes, labels, plan.silence_seconds))
    pod = Pod(api, plan, helper.container, labels, info["NCPU"])
    # Before the volumes are filled, since the engine copies from the image only into an empty one.
    sandbox = pod.sandbox(image, layout)
    stack.callback(remove_container, api, sandbox)
    uploads = ((each.root, until_gone(outgoing(each.root, each.layers))) for each in layout.uploads)
    most_bytes = helper.ask(layout.request, uploads) + plan.disk_bytes

    writable = [upload for upload in layout.uploads if upload.writable]
    returned = [upload for upload in writable if upload.root != empty]
    # Only an agent is attached, and only its workspace is looked at while it runs.
    workspace = layout.volumes[plan.workdir].place
    mirrored = next((each for each in returned if plan.attached and each.place == workspace), None)
    request = WatchRequest(
        writable={upload.place: upload.layers for upload in writable},
        returned=[upload.place for upload in returned],
        ports=[port for port, _ in plan.ports],
        seconds=plan.seconds,
        disk_bytes=plan.disk_bytes,
        mirrored=mirrored.place if mirrored else None,
    )
    helper.ask(request)
    for reference, variables in plan.sidecars:
        sidecar = pod.sidecar(find_image(api, reference, caller.gone.is_set), variables)
        stack.callback(remove_container, api, sidecar)
        api.start(sidecar)
    waiter = ExitWaiter(api, sandbox)
    api.start(sandbox)
    stdio = _join_streams(plan, helper.link)
    in_background(_stop_when_due, helper, caller, stdio, waiter)

    interim_bytes = plan.disk_bytes
    while (said := read_line(helper.source)) == INTERIM and mirrored:
        interim_bytes = apply_changes(helper.source, mirrored.root, mirrored.layers, interim_bytes)
    report = WatchReport(*said)
    if not report.started:
        raise _CallerGone if caller.gone.is_set() else OSError("the image's /bin/sh did not run")
    for upload in returned:
        most_bytes = apply_changes(helper.source, upload.root, upload.layers, most_bytes)
    # Output may still be on its way, or held up by a client that has stopped reading.
    helper.link.fixed[STDOUT].abandoned.wait(_FLUSH_SECONDS)
    return _result(report, stdio, waiter)


def _until_gone(caller: Parent, entries: Iterable[FileEntry]) -> Iterator[FileEntry]:
    for entry in entries:
        if caller.gone.is_set():
            raise _CallerGone
        yield entry


def _join_streams(plan: Plan, link: Link) -> Stdio:
    stdio = Stdio(plan)
    stdin, stdout, stderr = map(os.dup, stdio.inner)
    stdio.start()
    in_background(copy_out, stdin, link.fixed[STDIN])
    in_background(copy_in, link.fixed[STDOUT], stdout)
    in_background(copy_in, link.fixed[STDERR], stderr)
    if plan.ports:
        in_background(carry, link.opened.get, partial(_dial_for, plan))
    return stdio


def _dial_for(plan: Plan, channel: Duplex) -> Duplex:
    paths = {bytes([number]): path for number, (_, path) in enumerate(plan.ports)}
    return dial(paths.get(channel.recv(1), ""))


def _stop_when_due(helper: Helper, caller: Parent, stdio: Stdio, waiter: ExitWaiter) -> None:
    while not (caller.gone.is_set() or stdio.crossed() or waiter.ended.is_set()):
        time.sleep(_POLL_SECONDS)
    helper.link.fixed[STOP].close()


def _result(report: WatchReport, stdio: Stdio, waiter: ExitWaiter) -> Answer:
    stdio.finish()
    if not waiter.ended.wait(TIMEOUT_SECONDS) or waiter.exit_code is None:
        raise ConnectionError("the engine did not report how the command ended")
    # The helper cannot read the cgroup once the kernel has killed the last process in it.
    limit = report.limit or ("memory" if waiter.out_of_memory else stdio.crossed())
    return ended(waiter.exit_code, report.seconds, limit, bytes(stdio.transcript))
