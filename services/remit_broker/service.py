"""The broker's handlers: grant, renew, check, countersign, and end authority."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from remit_broker import rules, store
from remit_broker.rules import Authority, LeaseClaim, LeaseRefused
from remit_bus import Transaction
from remit_contracts.messages import (
    AuthorityEnded,
    ContractClosed,
    ContractRevoked,
    LeaseCheck,
    LeaseLapsed,
    LeaseRenewal,
    LeaseReply,
    LeaseRequest,
    LeaseRulings,
    LeasesCheck,
    NamedLease,
    Order,
    Result,
    ResultAccepted,
    Submission,
)
from remit_contracts.roles import WORKER
from remit_record import Signed, Untrusted, open_approval
from remit_service import Service

Responder = Callable[[Transaction, Signed[Any]], Awaitable[LeaseReply]]

# For the relay's step from its last check to the provider's socket.
_MARGIN_SECONDS = 0.05


async def install(service: Service) -> None:
    await service.answer(LeaseRequest, _lease_reply(partial(_acquire, service)))
    await service.answer(LeaseRenewal, _lease_reply(_renew))
    await service.answer_directly(LeaseCheck, partial(_check, service))
    await service.answer_directly(
        LeasesCheck, lambda asked: _rule(service, asked.data.leases, asked.data.seconds)
    )
    await service.answer(Submission, _lease_reply(partial(_countersign, service)))
    service.on(ContractRevoked, partial(_revoked, service))
    service.on(ContractClosed, _closed)
    service.poll(partial(_fence_lapsed, service), every=1)
    service.poll(partial(_announce_forgotten, service), every=2)


def _lease_reply(responder: Responder) -> Responder:
    async def rule(tx: Transaction, request: Signed[Any]) -> LeaseReply:
        try:
            return await responder(tx, request)
        except LeaseRefused as refused:
            return LeaseReply(refusal=refused.refusal)

    return rule


async def _acquire(service: Service, tx: Transaction, request: Signed[LeaseRequest]) -> LeaseReply:
    contract = request.contract
    order = service.trust.open(request.data.order, Order, about=contract).data
    approved = open_approval(service.trust, order.admission, contract)
    if not rules.may_take(request.signer.parties, order.role):
        raise Untrusted(f"{request.signer.name} may not take {order.role} work")
    claim = LeaseClaim(
        order_id=order.order,
        role=order.role,
        attempt=order.attempt,
        worker=request.signer.id,
        holder=request.data.holder,
        until=min(order.deadline, approved.approval.work_ends_at),
    )
    if not rules.may_order(approved.contract, order.role):
        raise Untrusted(f"this contract has no {order.role} work of its own")
    for cover in filter(None, (approved.standing, approved.followed)):
        covering = await store.lock_covering(tx, cover.contract.id, but=contract)
        rules.require_cover(approved.contract, cover.contract, covering)
    # Exclusive, as there may be no lease row yet on which two claims could meet.
    authority = await store.lock_authority(tx, contract)
    last = await store.lease(tx, contract, order.order)
    lease = rules.grant(authority, last, claim, service.config.lease, await tx.now())
    if lease != last:
        await store.save(tx, contract, lease)
        granted = await tx.emit(contract, rules.announcement(lease, approved))
        await store.save_grant(tx, contract, order.order, granted)
        if approved.under:
            await store.note_covered(tx, approved.contract, approved.under.contract.id)
    return LeaseReply(lease=await store.grant_of(tx, contract, order.order))


async def _renew(tx: Transaction, request: Signed[LeaseRenewal]) -> LeaseReply:
    authority = await store.share_authority(tx, request.contract)
    found = await store.lease(tx, request.contract, request.data.order)
    now = await tx.now()
    lease = rules.check(authority, found, request.data.generation, request.signer.id, now)
    await store.save(tx, request.contract, rules.renew(lease, now))
    return LeaseReply()


async def _check(service: Service, request: Signed[LeaseCheck]) -> LeaseReply:
    held = NamedLease(contract=request.contract, **dict(request.data))
    (ruling,) = (await _rule(service, [held])).rulings
    return LeaseReply(refusal=ruling.refusal)


async def _rule(service: Service, asked: Sequence[NamedLease], seconds: float = 0) -> LeaseRulings:
    if seconds > rules.YES_SECONDS:
        await store.note_long_yes(service.pool, {each.contract for each in asked}, seconds)
    stored = await store.read_unlocked(service.pool, asked)
    rulings = (
        rules.ruling(authority, found, held.generation, held.worker, now, seconds)
        for held, (authority, found, now) in zip(asked, stored, strict=True)
    )
    return LeaseRulings(rulings=tuple(rulings))


async def _countersign(
    service: Service, tx: Transaction, request: Signed[Submission]
) -> LeaseReply:
    contract = request.contract
    result = service.trust.open(request.data.result, Result, about=contract)
    authority = await store.share_authority(tx, contract)
    found = await store.lease(tx, contract, result.data.order)
    if found and found.result == result.envelope.digest:
        return LeaseReply()  # The first reply was lost.
    now = await tx.now()
    lease = rules.check(authority, found, result.data.generation, result.signer.id, now)
    if WORKER[lease.role] not in result.data.signers:
        raise Untrusted(f"{result.event.type} is not a result of {lease.role}")
    await store.save(tx, contract, rules.finish(lease, result.envelope.digest))
    granted = await store.grant_of(tx, contract, lease.order_id)
    await tx.emit(contract, ResultAccepted(lease=granted, result=result.envelope, accepted_at=now))
    return LeaseReply()


async def _revoked(service: Service, tx: Transaction, event: Signed[ContractRevoked]) -> None:
    """All that it covers ends in the same commit, whatever admission says of that."""
    if await store.lock_authority(tx, event.contract) is Authority.REVOKED:
        return
    revocations = await _open_under(tx, event.contract, event.data) | {event.contract: event.data}
    for contract, revoked in revocations.items():
        ended = await _end(tx, contract, Authority.REVOKED, revoked.digest)
        await store.announce_later(
            tx, contract, ended.model_copy(update={"detail": revoked.detail})
        )
    tx.after_commit(lambda: service.spawn(_announce(service, list(revocations))))


async def _open_under(
    tx: Transaction, standing: str, revoked: ContractRevoked
) -> dict[str, ContractRevoked]:
    """Each contract or round that is at work under it, with what the revocation means there."""
    found = {}
    for contract, digest in (await store.covered(tx, standing)).items():
        its = revoked.for_covered(digest)
        if await store.lock_authority(tx, contract) is Authority.OPEN:
            found[contract] = its
        found |= await _open_under(tx, contract, its)
    return found


async def _announce(service: Service, contracts: list[str]) -> None:
    """Call it once their revocations are committed, so that no new yes can be given."""
    left = await store.long_yes_left(service.pool, contracts)
    await asyncio.sleep(max(rules.YES_SECONDS, left) + _MARGIN_SECONDS)
    for contract in contracts:
        async with service.transaction() as tx:
            if ended := await store.take_unannounced(tx, contract):
                await tx.emit(contract, ended.model_copy(update={"ended_at": await tx.now()}))


async def _announce_forgotten(service: Service) -> None:
    if contracts := await store.unannounced(service.pool):
        await _announce(service, contracts)


async def _closed(tx: Transaction, event: Signed[ContractClosed]) -> None:
    standing = event.data.standing
    if await store.lock_authority(tx, event.contract) is Authority.OPEN:
        ended = await _end(tx, event.contract, Authority.CLOSED, standing.digest)
        if standing.state.succeeded:
            await store.set_succeeded(tx, event.contract)
        # A publisher's lease lasts until the contract closes, so ending it interrupts nothing.
        if ended.interrupted and not ended.publication_leased:
            await tx.emit(event.contract, ended)


async def _end(tx: Transaction, contract: str, authority: Authority, digest: str) -> AuthorityEnded:
    await store.set_authority(tx, contract, authority)
    leases = await store.leases(tx, contract)
    for lease in leases:
        await store.save(tx, contract, rules.fence(lease))
    return rules.ending(authority, digest, leases, await tx.now())


async def _fence_lapsed(service: Service) -> None:
    while True:
        async with service.transaction() as tx:
            lapsed = await store.next_lapsed(tx)
            if lapsed is None:
                return
            contract, lease = lapsed
            await store.save(tx, contract, rules.fence(lease))
            await tx.emit(contract, LeaseLapsed(order=lease.order_id, attempt=lease.attempt))
