"""Runs one service, or the supervisor, as this process's main task."""

import asyncio
import gc
import logging
import os
import signal
import ssl
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import structlog
import uvloop

from remit_bus import telemetry
from remit_config.home import write_private
from remit_contracts.roles import AGENTS, WORKERS, Party
from remit_service import Service, Settings
from remit_service.monitor import Monitor


def package_of(party: Party) -> str:
    return "remit_agents" if party in AGENTS else f"remit_{party}"


async def serve(party: Party, settings: Settings) -> None:
    package = package_of(party)
    install = import_module(f"{package}.service").install
    structlog.contextvars.bind_contextvars(service=party)
    makes_workspaces = party in (*AGENTS, Party.VALIDATOR)
    if makes_workspaces and not import_module("remit_sandbox").allow_overlays(settings.work):
        structlog.get_logger().info("no overlays here, so each workspace is written out in full")
    with telemetry.exporting(party):
        async with (
            Monitor.listening(settings.host, settings.monitor_port) as monitor,
            Service.open(party, package, settings) as service,
        ):
            await install(service)
            await service.start()
            gc.freeze()  # Scanning these long-lived objects would stall every call.
            structlog.get_logger().info("serving")
            monitor.check = service.obstacle
            try:
                await asyncio.Event().wait()
            finally:
                monitor.check = None
                await service.drain.run(settings.drain_seconds)


def run_service(party: Party, settings: Settings) -> None:
    if settings.ca_file:
        trust_authority(settings.ca_file, settings.work)
    # Those that run git or sandboxes rely on how asyncio's own loop starts programs.
    loop = None if party in (*WORKERS, Party.INTAKE) else uvloop.new_event_loop
    run_until_stopped(serve(party, settings), loop)


def trust_authority(ca_file: Path, work: Path) -> None:
    """Add an authority to the usual ones, for git and every HTTP client."""
    usual = ssl.get_default_verify_paths().cafile
    files = [Path(usual), ca_file] if usual else [ca_file]
    write_private(bundle := work / "authorities.pem", b"\n".join(map(Path.read_bytes, files)))
    os.environ["SSL_CERT_FILE"] = str(bundle.absolute())
    os.environ.setdefault("OTEL_EXPORTER_OTLP_CERTIFICATE", str(bundle.absolute()))


def run_until_stopped(
    work: Coroutine[Any, Any, None], loop: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> None:
    """The first signal cancels the work. Later signals are ignored, so that it can clean up."""
    _log_to_stderr()

    async def main() -> None:
        task = asyncio.create_task(work)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            task.get_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    with asyncio.Runner(loop_factory=loop) as runner:
        runner.run(main())


def _log_to_stderr() -> None:
    readable = sys.stderr.isatty()
    processors: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # Plain tracebacks: richer ones show local variables, which hold prompts and keys.
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer() if readable else structlog.processors.JSONRenderer(),
    ]
    # What libraries log takes the same form, so that every line can be parsed.
    handler = logging.StreamHandler(sys.stderr)
    formatter = structlog.stdlib.ProcessorFormatter
    handler.setFormatter(formatter(processors=[formatter.remove_processors_meta, *processors]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
