"""Takes an order, runs it under a lease, and submits the result.

A worker stores nothing about a job. If it dies, its lease lapses and the controller orders another
attempt. A worker that is told to stop takes no more orders, and continues its jobs for
`drain_seconds`.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Generic, TypeVar

import structlog
from nats.aio.msg import Msg

from remit_artifacts import ArtifactError, FolderCache, StoreUnreachable
from remit_bus import Transaction, subjects
from remit_config.errors import BadInput
from remit_contracts.contract import Contract
from remit_contracts.derived import terms_of
from remit_contracts.messages import (
    AuthorityEnded,
    FilesSaved,
    LeaseGranted,
    LeaseRequest,
    NoteAnswered,
    NotesRequest,
    Order,
    Result,
    SaveRequest,
    WorkFailed,
)
from remit_git import GitError, RepositoryUnreachable, UnfitTree
from remit_record import Signed, open_approval
from remit_sandbox import CallerSilent, SandboxDied, SandboxUnavailable
from remit_service import Service, housekeeping
from remit_worker import showing, sources
from remit_worker.errors import Failed
from remit_worker.folders import discard_abandoned, job_folder
from remit_worker.job import Job
from remit_worker.lease import HeldLease, LeaseLost
from remit_worker.secret_scanner import SCANNER

log = structlog.get_logger()

# How much longer than its drain a service waits for a write to the outside to end.
_DRAIN_SECONDS = 12
_LAST_SAVE_SECONDS = 5

Ordered = TypeVar("Ordered", bound=Order)
Perform = Callable[[Job[Ordered]], Awaitable[Result | None]]
Wanted = Callable[[Contract, Ordered], Awaitable[bool]]


async def take_orders(
    service: Service,
    kind: type[Ordered],
    perform: Perform[Ordered],
    wanted: Wanted[Ordered] | None = None,
) -> None:
    """Call `perform` for each order that the broker leases to this worker.

    It is cancelled if the lease is lost. It returns the result, or None if it has announced the
    outcome itself, or raises `Failed`. No lease is asked for an order that is not `wanted`.
    """
    # Repeat, since a replica that shares the folder may die and never come back.
    sweep = partial(asyncio.to_thread, discard_abandoned, service.settings.work)
    service.repeat(sweep, every=housekeeping.EVERY_SECONDS)
    trim = partial(asyncio.to_thread, FolderCache(service.settings.source_cache).trim)
    service.repeat(trim, every=housekeeping.EVERY_SECONDS)
    worker = _Worker(service, perform, wanted)
    service.on(kind, worker.take, when_ready=worker.wait_for_capacity)
    await service.listen(
        subjects.event(AuthorityEnded.type), worker.on_authority_ended, every_replica=True
    )
    if service.party in NotesRequest.signers:
        await service.listen(subjects.event(NoteAnswered.type), worker.on_note, every_replica=True)
    if service.party in SaveRequest.receivers:
        await service.answer_directly(SaveRequest, worker.files_now, every_replica=True)


class _Worker(Generic[Ordered]):
    def __init__(
        self, service: Service, perform: Perform[Ordered], wanted: Wanted[Ordered] | None
    ) -> None:
        self._service, self._perform, self._wanted = service, perform, wanted
        self._jobs: dict[asyncio.Task[None], HeldLease] = {}
        # The latest job of each contract.
        self._at_work: dict[str, Job[Ordered]] = {}

    async def wait_for_capacity(self) -> None:
        service = self._service
        while len(running := [j for j in self._jobs if not j.done()]) >= service.config.workers:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)

    async def on_authority_ended(self, message: Msg) -> None:
        """The message is unverified, so it only makes the worker ask the broker at once."""
        for lease in self._jobs.values():
            if message.subject == subjects.event(AuthorityEnded.type, lease.granted.contract):
                lease.renew_now()

    async def on_note(self, message: Msg) -> None:
        """Likewise, this only makes the job ask the controller."""
        if job := self._at_work.get(subjects.parse(message.subject)[1] or ""):
            job.told.set()

    async def files_now(self, request: Signed[SaveRequest]) -> FilesSaved | None:
        job = self._at_work.get(request.contract)
        return FilesSaved(files=await job.files_now()) if job else None

    async def take(self, tx: Transaction, order: Signed[Ordered]) -> None:
        service = self._service
        contract = open_approval(service.trust, order.data.admission, order.contract).contract
        contract = terms_of(contract, order.data.run)
        if self._wanted and not await self._wanted(contract, order.data):
            return
        request = LeaseRequest(order=order.envelope, holder=secrets.token_hex(16))
        lease_reply = await service.ask(contract.id, request)
        if lease_reply.lease is None:
            log.info("no lease", order=order.data.order, refusal=lease_reply.refusal)
            return
        granted = service.trust.open(lease_reply.lease, LeaseGranted, about=contract.id)
        tx.after_commit(partial(self._start, contract, order.data, HeldLease(service, granted)))

    def _start(self, contract: Contract, order: Ordered, lease: HeldLease) -> None:
        job = self._service.spawn(self._run(contract, order, lease))
        self._jobs[job] = lease
        job.add_done_callback(self._jobs.pop)

    async def _run(self, contract: Contract, order: Ordered, lease: HeldLease) -> None:
        log.info("started", order=order.order, attempt=order.attempt)
        try:
            # Authority may have ended since the grant, before there was a job to hear of it.
            await lease.renew()
            async with AsyncExitStack() as held, job_folder(self._service.settings.work) as folder:
                job = Job(self._service, contract, order, lease, folder, held=held)
                if job.scans:
                    held.enter_context(SCANNER.in_use())
                try:
                    await self._while_leased(job)
                except LeaseLost as lost:
                    await _cut_off(job, lease.explain(lost))
                    raise
                except asyncio.CancelledError:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_LAST_SAVE_SECONDS):
                            await _cut_off(job, "the worker was shut down")
                    raise
        except LeaseLost as lost:
            log.info("lost the lease", order=order.order, cause=str(lost))

    async def _while_leased(self, job: Job[Ordered]) -> None:
        working = asyncio.create_task(self._work(job))
        renewing = asyncio.create_task(job.lease.keep())
        shown = asyncio.create_task(showing.show(job))
        scanning = asyncio.create_task(job.transcript.keep_scanning())
        self._at_work[job.contract.id] = job
        try:
            await asyncio.wait([working, renewing], return_when=asyncio.FIRST_COMPLETED)
            if working.done() or not job.interruptible:
                await asyncio.shield(working)
            else:
                await renewing
        finally:
            if not job.interruptible:
                await asyncio.wait([working], timeout=_DRAIN_SECONDS)
            if self._at_work.get(job.contract.id) is job:
                del self._at_work[job.contract.id]
            for task in (working, renewing, shown, scanning):
                task.cancel()
            await asyncio.gather(working, renewing, shown, scanning, return_exceptions=True)

    async def _work(self, job: Job[Ordered]) -> None:
        try:
            result = await self._perform(job)
        except asyncio.CancelledError as cut:
            # A sandbox that is cancelled leaves what it had printed in these.
            job.note("".join(getattr(cut, "__notes__", ())))
            raise
        except LeaseLost:
            raise
        except Exception as error:  # noqa: BLE001  (the controller must hear of every failure)
            failed = _as_failure(error)
            if isinstance(error, GitError) and failed.failure == "environment":
                sources.forget(self._service, job.contract.source)  # That may be what is damaged.
            if failed.failure == "provider":  # It may be the conversation that was refused.
                job.checkpointer.forget_session()
            if failed.failure == "unfit":  # A quarantine keeps this save alone.
                job.checkpointer.given = None
            await job.transcript.close()
            await job.save_unfinished()
            (detail,) = await job.scanned_or_withheld([failed.detail])
            result = await job.result(
                WorkFailed,
                failure=failed.failure,
                detail=job.redactor.likely(detail),
                blocked=failed.blocked,
                replies=failed.replies,
            )
        if result:
            await job.lease.submit(result)
            log.info("submitted", order=result.order, result=result.type)


async def _cut_off(job: Job[Order], cause: str) -> None:
    job.note(f"\n[cut off: {cause}]\n")
    job.transcript.add("notice", f"Cut off: {cause}.")
    await job.transcript.close()
    await job.save_unfinished(await job.keep_log())


def _as_failure(error: Exception) -> Failed:
    match error:
        case Failed():
            return error
        case UnfitTree():
            return Failed("unfit", f"The change cannot be carried in a commit: {error}.")
        case RepositoryUnreachable():
            return Failed("unreachable", f"The repository is out of reach: {error}.")
        case StoreUnreachable():
            return Failed("crashed", f"The artifact store is out of reach: {error}.")
        case CallerSilent():
            return Failed("crashed", f"The worker stalled: {error}.")
        case SandboxDied():
            return Failed("crashed", f"The work was cut short: {error}.")
        case SandboxUnavailable() | GitError() | ArtifactError() | BadInput():
            return Failed("environment", f"The worker cannot do this here: {error}.")
        case _:
            log.error("a job crashed", exc_info=error)
            # Only the type: an unforeseen message could quote a prompt or a secret.
            return Failed("crashed", f"The worker crashed with {type(error).__name__}.")
