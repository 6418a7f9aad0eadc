"""Starts the local stack in order, restarts whatever dies, and stops it all."""

import asyncio
import fcntl
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

import structlog
from nats.aio.client import Client
from nats.aio.msg import Msg

from remit_bus import subjects, wire
from remit_config.config import Config
from remit_config.home import Home, write_private
from remit_contracts.roles import ON_DEMAND, SERVICES, Party
from remit_service.permissions import OPERATOR
from remit_service.provision import SETUP, Steward, provision_bus, provision_database
from remit_service.settings import Watched
from remit_stack.enrolment import enrol_services
from remit_stack.local import members, servers, version
from remit_stack.local.config import StackConfig, inherited
from remit_stack.local.errors import StackError
from remit_stack.local.forking import ForkServer
from remit_stack.local.processes import Process, Program, spawn
from remit_stack.local.workflow import GivenWorkflows, remember
from remit_stack.serving import package_of

log = structlog.get_logger()


_START_SECONDS = 120
_POLL_SECONDS = 0.25
_PROVISION_EVERY_SECONDS = 5
# So that a process which crashes as it starts does not take a whole core.
_MIN_SECONDS_BETWEEN_STARTS = 3


class Supervisor:
    bus: Client

    def __init__(self, home: Home, workflows: GivenWorkflows | None = None) -> None:
        self._home, self._workflows = home, workflows
        self._config = Watched(home.config_file, Config.read)
        self.wiring = StackConfig.fresh(home)
        self._processes: dict[str, Process] = {}
        self._stopping = False
        self._forks: ForkServer | None = None

    @asynccontextmanager
    async def servers(self) -> AsyncIterator[None]:
        """NATS and PostgreSQL, provisioned."""
        wiring, ports, folder = self.wiring, self.wiring.ports, self._home.stack
        password = wiring.database_passwords[SETUP]
        try:
            self._start(servers.nats_server(folder / "nats", ports["nats"], wiring.bus_passwords))
            self._start(servers.postgres(folder / "postgres", ports["postgres"], password))
            await self._until("nats", partial(_listens, ports["nats"]))
            self.bus = await wire.connect(wiring.nats_url(SETUP), SETUP)
            try:
                await provision_bus(self.bus)
                await self._until("postgres", partial(members.database_answers, wiring))
                await provision_database(wiring.database_url(SETUP), wiring.database_passwords)
                yield
            finally:
                with suppress(OSError):
                    await self.bus.close()
        finally:
            await self._stop("nats", "postgres")

    @asynccontextmanager
    async def services(self) -> AsyncIterator[None]:
        home, wiring = self._home, self.wiring
        operator = await wire.connect(wiring.nats_url(OPERATOR), OPERATOR)
        try:
            unwanted = () if self._workflows else (Party.INTAKE,)
            always = [service for service in SERVICES if service not in (*ON_DEMAND, *unwanted)]
            for service in always:
                self._ensure_started(service)
            for service in ON_DEMAND:
                for subject in subjects.consumers(service).values():
                    for route in (subject, subjects.resend(service, subject)):
                        await self.bus.subscribe(route, cb=partial(self._start_on_demand, service))
            for service in always:
                await self._until(service, partial(members.service_answers, operator, service))
            await operator.close()
            write_private(home.stack / "nats.url", wiring.nats_url(OPERATOR))
            write_private(home.gateway_file, wiring.http_url(Party.GATEWAY))
            yield
        finally:
            self._stopping = True
            home.gateway_file.unlink(missing_ok=True)
            await self._stop(*SERVICES)
            if self._forks:
                await self._forks.process.stop()

    async def watch(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._maintain())
            config = None
            while True:
                if self._config.current().schedules:
                    self._ensure_started(Party.INTAKE)
                elif not self._workflows and Party.INTAKE in self._processes:
                    await self._stop(Party.INTAKE)
                    self._record_pids()
                config, before = self._config.current(), config
                if config is not before:
                    self.wiring.save_fingerprints(config, self._workflows)
                for process in list(self._processes.values()):
                    if config is not before or process.exit_code is not None:
                        await self._restart_if_needed(process)
                await asyncio.sleep(_POLL_SECONDS)

    async def _restart_if_needed(self, process: Process) -> None:
        name, program = process.program.name, process.program
        if name in SERVICES:
            program = self.wiring.program(Party(name), self._config.current(), self._workflows)
        may_restart = time.monotonic() - process.started >= _MIN_SECONDS_BETWEEN_STARTS
        if program != process.program:
            log.info("restarting with the credentials that remit.yaml now names", name=name)
            await process.stop()
        elif process.exit_code is None or not may_restart:
            return
        else:
            log.warning("restarting", name=name, exit_code=process.exit_code, log=str(process.log))
        try:
            self._start(program)
        except StackError as error:
            log.warning("could not restart it yet", name=name, problem=str(error))
            process.started = time.monotonic()

    async def _maintain(self) -> None:
        steward = Steward(self.bus)
        while True:
            await asyncio.sleep(_PROVISION_EVERY_SECONDS)
            for process in self._processes.values():
                with suppress(OSError):
                    process.trim_log()
            await steward.try_look()

    async def _start_on_demand(self, service: Party, _: Msg) -> None:
        """An order is resent until it is taken, so the service misses none while it starts."""
        if not self._stopping:
            self._ensure_started(service)

    def _ensure_started(self, service: Party) -> None:
        if service not in self._processes:
            self._start(self.wiring.program(service, self._config.current(), self._workflows))

    def _start(self, program: Program) -> None:
        start = self.fork_server().fork if program.name in SERVICES else spawn
        self._processes[program.name] = Process(program, self._home.stack / "logs", start)
        self._record_pids()

    def fork_server(self) -> ForkServer:
        """Starts one if none runs."""
        if self._forks is None or self._forks.process.exit_code is not None:
            usual = sorted({package_of(each) for each in SERVICES if each is not Party.INTAKE})
            modules = [f"{package}.service" for package in usual]
            self._forks = ForkServer(modules, inherited(), self._home.stack / "logs")
        return self._forks

    async def _stop(self, *names: str) -> None:
        stopping = [self._processes.pop(name) for name in names if name in self._processes]
        await asyncio.gather(*(process.stop() for process in stopping))

    async def _until(self, name: str, ready: Callable[[], Awaitable[bool]]) -> None:
        process, since = self._processes[name], time.monotonic()
        while not await ready():
            if process.exit_code is not None:
                raise process.failure("did not start")
            waited = time.monotonic() - since
            # Giving up would undo a long migration, and every later start would begin it again.
            if waited > _START_SECONDS / 2 and await members.is_migrating(self.wiring):
                since = time.monotonic()
            elif waited > _START_SECONDS:
                raise process.failure(f"was not ready after {_START_SECONDS} s")
            await asyncio.sleep(0.05)

    def _record_pids(self) -> None:
        listed = {name: process.identity for name, process in self._processes.items()}
        members.record_pids(self._home, listed)


async def supervise(
    home: Home, ready: Callable[[], None], workflows: GivenWorkflows | None
) -> None:
    """Run the stack until cancelled. Raises `StackError` or `BadInput` if it cannot start."""
    with stack_lock(home) as locked:
        if not locked:
            raise StackError(f"the stack in {home.path} is running already")
        members.record_pids(home, {})
        home.gateway_file.unlink(missing_ok=True)
        version.record(home)
        enrol_services(home)
        remember(home, workflows.paths if workflows else ())
        supervisor = Supervisor(home, workflows)
        supervisor.fork_server()  # It loads while the servers start.
        async with supervisor.servers(), supervisor.services():
            ready()
            await supervisor.watch()


@contextmanager
def stack_lock(home: Home) -> Iterator[bool]:
    """Yields whether this process got the lock. It does not if the stack is running."""
    home.stack.mkdir(mode=0o700, exist_ok=True)
    with home.lock_file.open("ab") as lock:
        # Try several times, because `Home.stack_runs` takes the lock for an instant.
        for _ in range(10):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.05)
        else:
            yield False
            return
        yield True


async def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((servers.HOST, port)) == 0
