"""Journals every event, feeds it to the lifecycle, and sends what the lifecycle orders."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

import structlog
from pydantic import BaseModel

from remit_bus import TooLarge, Transaction
from remit_contracts import messages
from remit_contracts.message import Fact
from remit_contracts.messages import Collected, CollectionRequest, RecordExported, RecordRequest
from remit_contracts.roles import Role
from remit_controller import covered, lifecycle, notes, retention, slots, tickets
from remit_controller.journal import Journal, next_due
from remit_controller.orders import order_for
from remit_controller.progress import Progress, Propose, Query, Unsendable, Work
from remit_record import (
    Accepted,
    ApprovedContract,
    Signed,
    Trust,
    Untrusted,
    check_saver,
    open_accepted,
    open_approval,
)
from remit_service import Service

log = structlog.get_logger()

_COLLECT_EVERY_SECONDS = 3600


async def install(service: Service) -> None:
    service.on(Fact, partial(_heard, service))
    await service.answer(RecordRequest, partial(_record_wanted, service))
    await service.answer(CollectionRequest, partial(_collection_wanted, service))
    await service.answer_directly(messages.NotesRequest, partial(_notes_wanted, service))
    service.poll(partial(_keep_deadlines, service), every=0.5)
    service.poll(partial(_start_queued, service), every=3)
    service.repeat(partial(_collect, service), every=_COLLECT_EVERY_SECONDS)


async def _heard(service: Service, tx: Transaction, signed: Signed[Fact]) -> None:
    event = _with_proofs_opened(service.trust, signed)
    journal = await Journal.lock(tx, signed.contract)
    if await journal.append(signed.envelope):
        if said := _naming_artifacts(event):
            await retention.note(tx, signed.contract, said)
        if given := signed.as_a(messages.NoteGiven):
            event = notes.answer(journal.progress, given, service.trust, await tx.now())
            await journal.announce(event)
        await _advance(service, journal, event)


async def _keep_deadlines(service: Service) -> None:
    if await service.pool.fetchval("SELECT true FROM contracts WHERE wake_at <= now() LIMIT 1"):
        await _tell_each(service, next_due, messages.DeadlineReached)


async def _start_queued(service: Service) -> None:
    await _tell_each(
        service, partial(slots.next_to_start, service.config), messages.ContractStarted
    )


async def _tell_each(
    service: Service,
    next_but: Callable[[Transaction, list[str]], Awaitable[str | None]],
    kind: type[messages.DeadlineReached | messages.ContractStarted],
) -> None:
    """One contract's trouble must not hold up the rest. It is tried again in the next round."""
    troubled: list[str] = []
    while True:
        contract = None
        try:
            async with service.transaction() as tx:
                if (contract := await next_but(tx, troubled)) is None:
                    return
                await _say(service, tx, contract, kind(at=await tx.now()))
        except Exception:
            if contract is None:
                raise
            log.exception("a contract cannot move on yet", contract=contract)
            troubled.append(contract)


async def _say(service: Service, tx: Transaction, contract: str, fact: Fact) -> None:
    journal = await Journal.lock(tx, contract)
    await journal.announce(fact)
    await _advance(service, journal, fact)


async def _record_wanted(
    service: Service, tx: Transaction, request: Signed[RecordRequest]
) -> RecordExported:
    journal = await Journal.lock(tx, request.contract)
    if journal.progress is None:
        return RecordExported()
    return RecordExported(artifact=await _export(service, journal, journal.progress))


async def _notes_wanted(
    service: Service, request: Signed[messages.NotesRequest]
) -> messages.NoteList:
    sql = "SELECT progress FROM contracts WHERE contract = $1"
    stored = await service.pool.fetchval(sql, request.contract)
    return messages.NoteList(
        notes=Progress.model_validate_json(stored).standing.notes if stored else ()
    )


async def _collection_wanted(
    service: Service, tx: Transaction, request: Signed[CollectionRequest]
) -> Collected:
    older_than = timedelta(seconds=request.data.older_than_seconds)
    return await retention.collect(tx, service.artifacts, older_than)


async def _collect(service: Service) -> None:
    async with service.transaction() as tx:
        await retention.collect(tx, service.artifacts, timedelta(seconds=service.config.retention))


def _with_proofs_opened(trust: Trust, signed: Signed[Fact]) -> object:
    if signed.as_a(messages.ContractAdmitted):
        return open_approval(trust, signed.envelope, signed.contract)
    if accepted := signed.as_a(messages.ResultAccepted):
        return open_accepted(trust, accepted)
    if kept := signed.as_a(messages.WorkSaved):
        check_saver(kept)
    return signed.data


def _naming_artifacts(event: object) -> BaseModel | None:
    match event:
        case ApprovedContract() | messages.ContractProposed():
            return event.contract
        case Accepted():
            return event.result
        case messages.WorkSaved():
            return event
        case _:
            return None


def _digest_named(event: object) -> str | None:
    """Any of these can be the first event that the controller gets for a contract."""
    match event:
        case ApprovedContract():
            return event.contract.digest
        case messages.ContractProposed() | messages.ApprovalsWanted() | messages.CoverWithheld():
            return event.digest
        case messages.Withdrawal() | messages.AuthorityEnded() | messages.CoverReported():
            return event.digest
        case _:
            return None


async def _advance(service: Service, journal: Journal, event: object) -> None:
    before, digest = journal.progress, _digest_named(event)
    if before and digest and digest != before.standing.digest:
        raise Untrusted("another contract has this id")
    progress = before or (Progress.of(digest) if digest else None)
    if progress is None:
        return
    after, orders = lifecycle.step(progress, event, await journal.tx.now())
    if after != before:
        await journal.save(after)
    if before is None or after.standing != before.standing:
        closes = after.standing.state.final and not progress.standing.state.final
        report = messages.ContractClosed if closes else messages.ContractAdvanced
        await journal.announce(report(version=journal.version, standing=after.standing))
    if ended := covered.news(progress, after, journal.version):
        await journal.announce(ended)
    await tickets.tell(journal, event, progress.standing, after.standing)
    for order in orders:
        if isinstance(order, Propose):
            await _propose(journal.tx, order)
            continue
        try:
            await journal.announce(await _as_event(service, journal, after, order))
        except TooLarge as error:
            await _advance(service, journal, Unsendable(f"The next order cannot be sent: {error}."))
    if after.queued > progress.queued or after.active < progress.active:
        journal.tx.after_commit(lambda: service.spawn(_start_queued(service)))


async def _propose(tx: Transaction, order: Propose) -> None:
    """It enters its own journal as any proposal does: by way of the bus."""
    proposed = messages.ContractProposed.of(order.contract, await tx.now(), under=order.under)
    await tx.emit(order.contract.id, proposed.model_copy(update={"goal": order.goal}))


async def _as_event(
    service: Service, journal: Journal, progress: Progress, order: Work | Query
) -> Fact:
    if isinstance(order, Query):
        stop = progress.stopping
        return messages.PublicationQueried(stopped=stop.detail if stop else None)
    publishing = order.role is Role.PUBLICATION
    return order_for(
        progress, order, await _export(service, journal, progress) if publishing else None
    )


async def _export(service: Service, journal: Journal, progress: Progress) -> str:
    record = await journal.export(service.key, progress)
    return await service.artifacts.put(record.model_dump_json().encode())
