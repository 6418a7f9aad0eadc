"""Answering the controller's queries and people's decisions. Both only look, and never write.

A remote can be slow. So a handler only notes the question, and the look is made outside any
transaction, beside other contracts' looks. It counts only if the intent is still as it was.
"""

import asyncio
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial

import asyncpg

from remit_artifacts import ArtifactError
from remit_bus import Transaction
from remit_config.errors import BadInput
from remit_config.remotes import host_of
from remit_contracts.message import Envelope, Fact
from remit_contracts.messages import (
    DecisionAnswered,
    LeaseCheck,
    LeaseGranted,
    PublicationDoubted,
    PublicationQueried,
    PublicationReconciled,
)
from remit_git import GitError
from remit_integrations.forges.errors import RateLimited
from remit_publisher import intents, rules
from remit_publisher.intents import Overtaken
from remit_publisher.readback import look
from remit_publisher.rules import Intent, RemoteState
from remit_record import Signed, peek
from remit_service import Service
from remit_worker import job_folder, open_repository

# Two replicas that look at once do no harm: only one of them answers.
_LEFT_TO_ONE_FOR = timedelta(seconds=10)
_SWEEP_EVERY_SECONDS = 2


def install(service: Service) -> None:
    questions = _Questions(service)
    service.on(PublicationQueried, questions.queried)
    service.on(PublicationReconciled, questions.decided)
    service.poll(questions.take_up_overdue, every=_SWEEP_EVERY_SECONDS)


class _Questions:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._in_hand: dict[int, asyncio.Task[None]] = {}

    async def queried(self, tx: Transaction, query: Signed[PublicationQueried]) -> None:
        await intents.call_off(tx, query.contract)
        await self._note(tx, query.contract, stopped=query.data.stopped)

    async def decided(self, tx: Transaction, said: Signed[PublicationReconciled]) -> None:
        await self._note(tx, said.contract, decision=said.envelope.model_dump_json())

    async def take_up_overdue(self) -> None:
        for question in await self._service.pool.fetch(
            "UPDATE questions SET due_at = now() + $1 WHERE due_at <= now() RETURNING *",
            _LEFT_TO_ONE_FOR,
        ):
            self._take_up(question)

    async def _note(
        self,
        tx: Transaction,
        contract: str,
        decision: str | None = None,
        stopped: str | None = None,
    ) -> None:
        (question,) = await tx.db.fetch(
            """INSERT INTO questions (contract, decision, stopped, due_at)
               VALUES ($1, $2, $3, now() + $4) RETURNING *""",
            *(contract, decision, stopped, _LEFT_TO_ONE_FOR),
        )
        tx.after_commit(partial(self._take_up, question))

    def _take_up(self, question: asyncpg.Record) -> None:
        if (position := question["position"]) not in self._in_hand:
            task = self._in_hand[position] = self._service.spawn(self._answer(question))
            task.add_done_callback(lambda _: self._in_hand.pop(position))

    async def _answer(self, question: asyncpg.Record) -> None:
        answer = _answer_decision if question["decision"] else _answer_query
        while True:
            with suppress(Overtaken):  # by a write, after which the remote needs another look
                return await answer(self._service, question)


async def _answer_query(service: Service, question: asyncpg.Record) -> None:
    contract = question["contract"]
    async with service.transaction() as tx:
        if (intent := await intents.unsettled(tx, contract)) is None:
            await _close(tx, question)
            return
    remote_state = await _look(service, intent)
    step = rules.next_step(intent, remote_state, authorized=True)
    if not isinstance(step, Fact) and not await _may_go_on(service, contract, intent):
        step = rules.next_step(intent, remote_state, authorized=False)
    if not isinstance(step, Fact) and (stopped := question["stopped"]):
        step = rules.next_step(intent, remote_state, authorized=False, because=stopped)
    if not isinstance(step, Fact):
        step = PublicationDoubted(detail=rules.unfinished(intent, step))
    async with service.transaction() as tx:
        if await _close(tx, question):
            await intents.announce(tx, contract, intent, step)


async def _answer_decision(service: Service, question: asyncpg.Record) -> None:
    contract, envelope = question["contract"], Envelope.model_validate_json(question["decision"])
    async with service.transaction() as tx:
        doubted = await intents.is_doubted(tx, contract)
        intent = await intents.unsettled(tx, contract) if doubted else None
    outcome: Fact | str = "the contract has no uncertain publication"
    if intent:
        said = service.trust.open(envelope, PublicationReconciled)
        outcome = rules.reconcile(intent, await _look(service, intent), said)
    refusal = outcome if isinstance(outcome, str) else None
    async with service.transaction() as tx:
        if await _close(tx, question):
            await tx.emit(contract, DecisionAnswered(decision=envelope.digest, refusal=refusal))
            if intent and isinstance(outcome, Fact):
                await intents.announce(tx, contract, intent, outcome)


async def _close(tx: Transaction, question: asyncpg.Record) -> bool:
    """False if another replica has answered it."""
    sql = "DELETE FROM questions WHERE position = $1 RETURNING true"
    return bool(await tx.db.fetchval(sql, question["position"]))


async def _may_go_on(service: Service, contract: str, intent: Intent) -> bool:
    """Whether a publisher may yet finish: the holder of this lease, or one that replaces it."""
    lease = peek(intent.lease, LeaseGranted).data
    check = LeaseCheck(order=lease.order, generation=lease.generation, worker=lease.worker)
    return (await service.ask(contract, check)).refusal not in {"ended", "expired"}


async def _look(service: Service, intent: Intent) -> RemoteState:
    async with AsyncExitStack() as held, job_folder(service.settings.work) as folder:
        try:
            repository = await open_repository(service, folder, intent.bundles[:-1], held)
            await repository.take(await service.artifacts.file(intent.bundles[-1]))
            async with host_of(service.config, intent.expected.repository, patience=0) as host:
                return await look(repository, host, intent)
        except (ArtifactError, BadInput, GitError, RateLimited) as error:
            return RemoteState(trouble=str(error))
