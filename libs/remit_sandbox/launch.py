"""The caller's end of a launcher process, and the base class of the drivers.

The launcher connects to a private socket and receives its plan. The sandbox lives only as long as
that connection. So one mechanism covers stopping, cancelling and the caller's death, whoever
started the launcher.
"""

import asyncio
import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from remit_sandbox.forked import forked
from remit_sandbox.interface import CallerSilent, Outcome, Room, SandboxDied, SandboxUnavailable
from remit_sandbox.launcher.plan import Plan

# The launcher is imported as a top-level package, which skips this package's slow imports. This
# folder then leaves the path again, or its docker.py would hide the Docker SDK.
_BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); import launcher; del sys.path[0]; "
    "import launcher.{}.main as m; "
)
_SERVE = "import launcher.parent as p; p.serve(sys.argv[2], m.run)"
_FORK_EACH = "import launcher.forking as f; f.fork_each(m.run)"
_HERE = str(Path(__file__).parent)
_BEATS_PER_SILENCE = 10


class Launch:
    """One sandbox, from before its launcher starts until its last process is gone."""

    argv: tuple[str, ...]  # the host command that starts the launcher

    def __init__(self, plan: Plan, driver: "Driver") -> None:
        self._plan = plan
        self._bootstrap = _BOOTSTRAP.format(driver.name)
        self._python = (sys.executable, *driver.python_options, "-c")
        self._listener = ExitStack()
        self._stopped = False
        self._connection: tuple[asyncio.StreamWriter, asyncio.Task[bytes]] | None = None

    async def __aenter__(self) -> Self:
        with ExitStack() as listener:
            address = f"{listener.enter_context(TemporaryDirectory(prefix='remit-'))}/launch"
            listener.callback((await asyncio.start_unix_server(self._accept, address)).close)
            self._listener = listener.pop_all()
        self.argv = (*self._python, self._bootstrap + _SERVE, _HERE, address)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._hang_up()

    def start(
        self,
    ) -> AbstractAsyncContextManager[tuple[asyncio.StreamWriter, asyncio.StreamReader]]:
        """A faster way than `argv` to start the launcher. It gives its standard streams."""
        return forked((*self._python, self._bootstrap + _FORK_EACH, _HERE), self.argv[-1])

    async def run(self, stdin: bytes) -> Outcome:
        """Start the launcher and wait for the command to end."""
        async with self, self.start() as (feed, until_exit):
            try:
                feed.write(stdin)
                with suppress(OSError):  # the launcher has ended already
                    feed.write_eof()
                await until_exit.read()
                return await self.stop()
            except asyncio.CancelledError as cut:
                with suppress(SandboxUnavailable):
                    cut.add_note((await self.stop()).output.decode(errors="replace"))
                raise
            finally:
                await self._hang_up()
                await until_exit.read()

    async def stop(self) -> Outcome:
        """Kill whatever still runs. An attached command's output is standard error alone."""
        head, newline, output = (await self._hang_up()).partition(b"\n")
        if not newline:
            raise SandboxDied("the sandbox's launcher died; see the service's error output")
        report = json.loads(head)
        if "silent" in report:
            raise CallerSilent(
                f"the sandbox was killed after this process stalled for {report['silent']} s"
            )
        if "died" in report:
            raise SandboxDied(report["died"])
        if "unavailable" in report:
            raise SandboxUnavailable(report["unavailable"])
        return Outcome(output=output, **report)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._stopped or self._connection:
            writer.close()
            return
        self._listener.close()
        writer.write(self._plan.encode())
        self._connection = writer, asyncio.create_task(_read_report(reader, writer))
        self._heartbeat(writer)

    def _heartbeat(self, writer: asyncio.StreamWriter) -> None:
        if self._plan.silence_seconds and not self._stopped and not writer.is_closing():
            # Bypass the transport, which would drop an unread report if this write failed.
            with suppress(OSError):
                if not writer.transport.get_write_buffer_size():  # never in the midst of the plan
                    os.write(writer.get_extra_info("socket").fileno(), b"\n")
            rest = self._plan.silence_seconds / _BEATS_PER_SILENCE
            asyncio.get_running_loop().call_later(rest, self._heartbeat, writer)

    async def _hang_up(self) -> bytes:
        """Return the launcher's report, which it sends once the sandbox is empty."""
        self._stopped = True
        self._listener.close()
        if self._connection is None:
            return b""
        writer, report = self._connection
        with suppress(OSError):  # the launcher has hung up first
            writer.write_eof()
        cancelled = None
        while not report.done():
            try:
                await asyncio.wait([report])
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled
        return report.result()


class Driver(ABC):
    name: str  # also the name of its package under `launcher`
    pinned: bool  # whether the toolchain is pinned
    enforcement: str  # one line on how limits are enforced, for evidence
    python_options: tuple[str, ...] = ("-P",)  # for its launcher

    async def run(self, room: Room, argv: Sequence[str], stdin: bytes = b"") -> Outcome:
        """Run a command in the workspace, or raise SandboxUnavailable.

        No process of the sandbox outlives this call, whether it returns, is cancelled, or its
        caller is killed. A cancellation carries what the command had printed, as a note.
        """
        return await Launch(self._plan(room, argv), self).run(stdin)

    def attach(self, room: Room, argv: Sequence[str]) -> Launch:
        """Prepare a command for a client that starts its own process.

        Start it once, inside `async with`, by its `argv` or `start`. Its standard input and output
        are the command's. No process of the sandbox outlives the block.
        """
        return Launch(self._plan(room, argv)._replace(attached=True), self)

    @abstractmethod
    def _plan(self, room: Room, argv: Sequence[str]) -> Plan: ...


async def _read_report(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
    try:
        return await reader.read()
    except ConnectionError:
        return b""
    finally:
        writer.close()
