"""One attempt at one order, and the services that the code doing the work needs."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import structlog

from remit_artifacts import ArtifactError, FolderCache
from remit_bus.database import OUTAGES
from remit_config.redaction import Redactor, without
from remit_contracts.contract import Contract
from remit_contracts.messages import AgentOrder, AuthorOrder, Order, Result, WorkSaved
from remit_contracts.roles import Role
from remit_contracts.scope import Scope
from remit_contracts.values import clip
from remit_contracts.work.candidate import Candidate, SavedFiles
from remit_contracts.work.transcript import ActionKind
from remit_git import GitError, Repository
from remit_packages import Policy, Proxy, open_proxy
from remit_sandbox import BoundedOutput, Bounds, has_overlays, sweep
from remit_service import Service
from remit_worker.checkpoints import ActiveWorkspace, Checkpointer
from remit_worker.errors import Failed
from remit_worker.layers import Layers
from remit_worker.lease import HeldLease
from remit_worker.redacting import redactor_for
from remit_worker.secret_scanner import SCANNER
from remit_worker.sources import check_history, open_repository
from remit_worker.transcript import ScannedTranscript
from remit_worker.workspaces import Workspace, WorkspaceFactory, bounds_for, driver_for

logger = structlog.get_logger()

Ordered = TypeVar("Ordered", bound=Order, covariant=True)
R = TypeVar("R", bound=Result)

# The lease ends a job at its deadline. The sandbox's own clock is only the backstop.
_BACKSTOP_SECONDS = 5
# Wait this many times as long as a checkpoint took, so that a large one costs little CPU.
_REST_PER_SAVE = 10
_MAX_FETCHED = 500
_CANNOT_SAVE = (GitError, ArtifactError, OSError, RecursionError)


@dataclass
class Job(Generic[Ordered]):
    service: Service
    contract: Contract
    order: Ordered
    lease: HeldLease
    folder: Path
    interruptible: bool = True
    log: BoundedOutput = field(default_factory=BoundedOutput)
    # Fields of the result that hold however the job ends, such as the turns that it used.
    result_fields: dict[str, Any] = field(default_factory=dict)
    # What the job reads in this host's cache of sources.
    held: AsyncExitStack = field(kw_only=True)
    # Numbers this attempt's reports, which may arrive in any order.
    versions: Iterator[int] = field(default_factory=partial(count, 1), init=False)
    # Set when there is word of a note.
    told: asyncio.Event = field(default_factory=asyncio.Event, init=False)
    notes_known: int = field(default=0, init=False)
    _saving: asyncio.Task[None] | None = field(default=None, init=False)
    _looking: asyncio.Task[SavedFiles | None] | None = field(default=None, init=False)

    @cached_property
    def transcript(self) -> ScannedTranscript:
        return ScannedTranscript(self.redactor, self.scanned_or_withheld)

    @cached_property
    def redactor(self) -> Redactor:
        return redactor_for(self.service)

    @property
    def scans(self) -> bool:
        """The publisher runs no agent, and no test."""
        return self.order.role is not Role.PUBLICATION

    async def scanned(self, *texts: str) -> list[str]:
        """Each without the secrets that Remit or the scanner knows. Raises `Failed`."""
        known = [self.redactor.known(text) for text in texts]
        if not (self.scans and any(known)):
            return known
        return list(map(without, await SCANNER.values_in(known), known))

    async def scanned_or_withheld(self, texts: Sequence[str]) -> list[str]:
        """For what must go on without the scanner, such as the report that it failed."""
        try:
            return await self.scanned(*texts)
        except Failed as failed:
            return [failed.detail] * len(texts)

    def bounds(self) -> Bounds:
        """The sandbox is killed if this worker stalls for as long as its lease lasts."""
        seconds = self.lease.seconds_left + _BACKSTOP_SECONDS
        return bounds_for(self.contract.limits, seconds, self.lease.granted.data.seconds)

    def note(self, text: str) -> None:
        self.log.write(self.redactor.known(text).encode(errors="replace"))

    def notice(self, line: str, kind: ActionKind = "notice") -> None:
        """Say something in the log, and to those who watch."""
        self.note(f"[{line}]\n")
        self.transcript.add(kind, line)

    async def result(self, kind: type[R], **fields: Any) -> R:
        await self.transcript.close()
        log, transcript = await asyncio.gather(self.keep_log(), self._keep_transcript())
        lease, fields = self.lease.granted.data, fields | {"log": log, "transcript": transcript}
        return kind(order=lease.order, generation=lease.generation, **self.result_fields, **fields)

    async def _keep_transcript(self) -> str | None:
        content = bytes(self.transcript)
        return await self.service.artifacts.put(content) if content else None

    async def keep_log(self) -> str | None:
        """Agents read the tests' log, so there what only looks like a secret stays."""
        text = str(self.log)
        if isinstance(self.order, AgentOrder):
            (text,) = await self.scanned_or_withheld([text])
        return await self.service.artifacts.put(text.encode(errors="replace")) if text else None

    async def repository(self, candidate: Candidate | None) -> Repository:
        """The approved revision and any candidate on it, with their history checked."""
        source = self.contract.source
        repository = await open_repository(self.service, self.folder, source.bundles, self.held)
        if candidate:
            await repository.take(await self.service.artifacts.file(candidate.bundle))
        await check_history(repository, self.contract, candidate)
        return repository

    async def workspaces(self, candidate: Candidate | None) -> WorkspaceFactory:
        environment, prepared = self.contract.environment, self.order.environment
        target = self.contract.publish.target
        if environment.image:
            await sweep()
        repository = await self.repository(candidate)
        cache = FolderCache(self.service.settings.source_cache)
        # On a subscription, an agent runs as this service's user, who need not own a layer's files.
        agent = self.contract.agents.by_role.get(self.order.role)
        layered = has_overlays() and not (agent and agent.profile.metering == "observed")
        return WorkspaceFactory(
            repository,
            self.folder,
            driver_for(environment, self.service.config),
            environment,
            await self.service.artifacts.file(prepared) if prepared else None,
            {target: self.contract.source.baseline} if target else {},
            Layers(cache, self.held, repository, self.contract.source) if layered else None,
        )

    @asynccontextmanager
    async def proxy(self, policy: Policy) -> AsyncIterator[Proxy]:
        """A package proxy. Its downloads and refusals are recorded in the log and the result."""
        settings, in_image = self.service.config.setup, bool(self.contract.environment.image)
        async with open_proxy(policy, settings, self.folder, in_image=in_image) as proxy:
            try:
                yield proxy
            finally:
                self.note("".join(f"[fetched {url}]\n" for url in [*proxy.fetched][_MAX_FETCHED:]))
                self.note("".join(f"[proxy: {refusal}]\n" for refusal in proxy.refused))
                fetched = (
                    *self.result_fields.get("fetched", ()),
                    *(clip(u, 300) for u in proxy.fetched),
                )
                self.result_fields["fetched"] = fetched[:_MAX_FETCHED]

    @cached_property
    def checkpointer(self) -> Checkpointer:
        checkpointer = Checkpointer(
            self.service.artifacts, self.folder, self.contract.source.commit
        )
        if isinstance(self.order, AuthorOrder) and self.order.unfinished:
            checkpointer.start_from(self.order.unfinished)
        return checkpointer

    def works_in(
        self, workspaces: WorkspaceFactory, workspace: Workspace, scope: Scope | None = None
    ) -> None:
        """Name the workspace whose state is kept if this job fails or is cut off."""
        self.checkpointer.active = ActiveWorkspace(workspaces.repository, workspace, scope)

    async def save_unfinished(self, log: str | None = None) -> None:
        """Save unfinished work. This needs no lease, so it also works after a revocation."""
        if self.order.role is Role.BASELINE:  # It has nothing that anyone could use or read.
            return
        with suppress(*_CANNOT_SAVE):  # a full disk must not hide the failure itself
            await self.checkpointer.save(live=False)
        await self._announce_saved(log=log)

    @asynccontextmanager
    async def checkpoints(self) -> AsyncIterator[None]:
        """Save periodically during the block, since a killed worker cannot save at the end."""
        saving = self._saving = asyncio.create_task(self._save_periodically())
        try:
            yield
        finally:
            self._saving, tasks = None, [saving, *filter(None, [self._looking])]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def files_now(self) -> SavedFiles | None:
        """For a person who asks. They are read only while the agent is at work."""
        if self._saving and (self._looking is None or self._looking.done()):
            self._looking = asyncio.create_task(self._look())
        if looking := self._looking:
            await asyncio.wait([looking])
            if not looking.cancelled():
                return looking.result()
        return self.checkpointer.last.files

    async def _look(self) -> SavedFiles | None:
        with suppress(*_CANNOT_SAVE):
            return await self.checkpointer.files(live=True)
        return self.checkpointer.last.files

    async def _save_periodically(self) -> None:
        announced, took, task = self.checkpointer.last, 0.0, asyncio.current_task()
        # Clearing up after a cancellation may raise one of the errors below in its place.
        while task and not task.cancelling():
            await asyncio.sleep(max(self.service.config.checkpoint, _REST_PER_SAVE * took))
            started = time.monotonic()
            try:
                await self.checkpointer.save(live=True)
                if self.checkpointer.last != announced:
                    await self._announce_saved(interim=True)
                    announced = self.checkpointer.last
            except (*_CANNOT_SAVE, *OUTAGES) as error:
                logger.warning("no checkpoint", order=self.order.order, error=type(error).__name__)
            took = time.monotonic() - started

    async def _announce_saved(self, *, log: str | None = None, interim: bool = False) -> None:
        order, last, transcript = self.order, self.checkpointer.to_announce(), None
        with suppress(*_CANNOT_SAVE):
            transcript = await self._keep_transcript()
        kept = WorkSaved(
            order=order.order,
            attempt=order.attempt,
            version=next(self.versions),
            interim=interim,
            remains=last.files,
            session=last.session,
            afresh=last.afresh,
            log=log,
            transcript=transcript,
        )
        async with self.service.transaction() as tx:
            await tx.emit(self.contract.id, kept)

    async def commit_to_finishing(self) -> None:
        """Check the lease one last time. Losing it after this does not cancel the job.

        Use it before a write to an outside system, where cancelling would leave the outcome
        unknown.
        """
        await self.lease.renew()
        self.interruptible = False
