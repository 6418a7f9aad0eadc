"""Starting a stack in the background, and stopping one from outside."""

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from remit_config.config import Config
from remit_config.home import Home
from remit_stack.local import members, version
from remit_stack.local.errors import StackError
from remit_stack.local.processes import Process, Program, tied
from remit_stack.local.workflow import options, remembered

_STOP_SECONDS = 40


def start(home: Home, workflows: tuple[Path, ...] = (), *, outlive_caller: bool = True) -> None:
    """Return once every service answers. Raises `StackError` or `BadInput`."""
    Config.read(home.config_file)
    supervisor = None
    if not home.stack_runs():
        home.gateway_file.unlink(missing_ok=True)
        stop(home)  # stops whatever a killed supervisor left
        argv = (sys.executable, "-P", "-m", "remit_cli", "up", *options(workflows))
        env = os.environ | {"REMIT_HOME": str(home.path)}
        program = Program(members.SUPERVISOR, argv if outlive_caller else tied(*argv), env)
        supervisor = Process(program, home.stack / "logs")
    while not home.gateway_file.exists():
        if not home.stack_runs():
            if supervisor is None:
                # The stack was shutting down, so start a new one.
                return start(home, workflows, outlive_caller=outlive_caller)
            if supervisor.exit_code is not None:
                raise supervisor.failure("stopped")
        time.sleep(0.05)
    if supervisor is None and not version.is_installed(home):
        raise StackError("another version of Remit is running; run `remit down` first")
    if not set(workflows) <= set(remembered(home)):
        raise StackError("the stack is running without that workflow; run `remit down` first")
    return None


def stop(home: Home) -> bool:
    """Return once no process of the stack is left. False if none was running."""
    listed = members.living(home)
    everyone = set(listed.values())
    for process in listed.values():
        with suppress(psutil.NoSuchProcess):
            everyone.update(process.children(recursive=True))
    # A supervisor stops the rest in order. If it was killed, the kernel has signalled them all.
    if supervisor := listed.get(members.SUPERVISOR):
        with suppress(psutil.NoSuchProcess):
            supervisor.terminate()
    for survivor in _wait_for_exit(everyone, _STOP_SECONDS):
        with suppress(psutil.NoSuchProcess):
            survivor.kill()
    _wait_for_exit(everyone, _STOP_SECONDS)
    return bool(listed)


def _wait_for_exit(processes: Iterable[psutil.Process], seconds: float) -> list[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (alive := list(filter(members.is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive
