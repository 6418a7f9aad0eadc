"""Everything that must hold before a call is forwarded. If anyone cannot be asked, it does not.

1. A worker signed this very body, and holds a lease that allows a model.
2. The provider speaks this API, its key is real, and the model has a price.
3. The request passes its API's allow-list.
4. The provider has a free slot, if it limits its calls at once.
5. The ledger has committed a hold.
6. The broker says that the lease still holds.
"""

import asyncio
import hashlib
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field

import structlog

from remit_bus import Groups, Service, Unavailable, telemetry
from remit_config.config import Config, Provider
from remit_config.credentials import credential
from remit_config.errors import BadInput
from remit_config.prices import Tariff
from remit_contracts.events import Allowance, CallVoided, LeaseGranted
from remit_contracts.message import Envelope
from remit_contracts.requests import LeaseCheck, ModelCall, ReservationRequest, Ruling
from remit_harness import PlaceholderKey, refuse_placeholder
from remit_record import BadMessage, Signed, Untrusted, from_token
from remit_relay.apis import Call, NotAllowed
from remit_relay.refusal import Refusal
from remit_relay.reporting import Reports
from remit_relay.slots import slot

# Long enough for the last call's settlement, which follows its reply, to free its hold.
_WAIT_FOR_HOLDS_SECONDS = 3
_WAIT_FOR_LEDGER_SECONDS = 30
_WAIT_FOR_BROKER_SECONDS = 11


@dataclass(frozen=True)
class Cleared:
    """One call that is reserved and authorized. It may be sent once."""

    contract: str
    id: str
    call: Call
    output_tokens: int
    provider: Provider
    api_key: str | None = field(repr=False)
    tariff: Tariff


class Clearance:
    def __init__(self, service: Service, reports: Reports) -> None:
        self._service, self._reports = service, reports
        self._checks = Groups(service.spawn, self._ask_broker)

    @asynccontextmanager
    async def clear(
        self, kind: type[Call], token: str, body: bytes, wanted: Callable[[], bool]
    ) -> AsyncIterator[Cleared]:
        """The call keeps its slot in the block. Raises `Refusal`, releasing what it reserved."""
        service, config = self._service, self._service.config
        # 1
        lease, allowance = _authenticate(service, token, body)
        # Beyond the block below, so that a refusal is logged with its contract.
        structlog.contextvars.bind_contextvars(contract=lease.contract)
        with telemetry.handling(ModelCall.type, lease.contract, None, "SERVER"):
            # 2
            provider, api_key, tariff = provider_for(config, allowance, kind)
            # 3
            call = checked(kind, body, allowance.model)
            # 4: before the hold, so that a queue ties up no budget.
            limit = config.concurrency(allowance.provider)
            async with slot(service, allowance.provider, limit, wanted) if limit else nullcontext():
                call_id, output = await self._authorize(lease, call, tariff)
                yield Cleared(lease.contract, call_id, call, output, provider, api_key, tariff)

    async def _authorize(
        self, lease: Signed[LeaseGranted], call: Call, tariff: Tariff
    ) -> tuple[str, int]:
        """The call's id, and the most output that its hold covers."""
        # New for each forward, so that no two calls ever share a hold.
        call_id = uuid.uuid4().hex
        try:
            # 5
            output_tokens = await _reserve(self._service, lease, call_id, call, tariff)
            # 6: last, so that little lies between the broker's word and the call.
            ruling = await self._check(lease)
        except Unavailable as error:
            self._reports.make(lease.contract, CallVoided(call=call_id, reason=str(error)))
            raise Refusal("unavailable", f"The relay refused the call: {error}.") from None
        if ruling.refusal:
            reason = f"The lease no longer holds ({ruling.refusal})."
            self._reports.make(lease.contract, CallVoided(call=call_id, reason=reason))
            raise Refusal("authority", reason)
        return call_id, output_tokens

    async def _check(self, lease: Signed[LeaseGranted]) -> Ruling:
        held = lease.data
        check = LeaseCheck(order=held.order, generation=held.generation, worker=held.worker)
        # Its own bound, or a call would sit out the question before its own as well.
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_BROKER_SECONDS):
                return await self._checks.join((lease.contract, check), None)
        raise Unavailable(f"no answer to {check.type}: it timed out")

    async def _ask_broker(self, asked: tuple[str, LeaseCheck], calls: list[None]) -> list[Ruling]:
        """One answer serves each call under a lease whose hold was in before the question left."""
        return [await self._service.ask(*asked)] * len(calls)


def _authenticate(
    service: Service, token: str, body: bytes
) -> tuple[Signed[LeaseGranted], Allowance]:
    try:
        call = service.hear(from_token(token), ModelCall)
        lease = service.trust.lease(call.data.lease, call.contract)
        if call.signer.id != lease.data.worker:
            raise Untrusted("the lease is another worker's")
        if call.data.body != hashlib.sha256(body).hexdigest():
            raise Untrusted("the signature is for another request")
        if lease.data.allowance is None or not lease.data.allowance.provider:
            raise Untrusted("the lease allows no model")
    except BadMessage as error:
        raise Refusal("authority", f"The relay refused the call: {error}.") from None
    return lease, lease.data.allowance


def provider_for(
    config: Config, allowance: Allowance, kind: type[Call]
) -> tuple[Provider, str | None, Tariff]:
    name = allowance.provider
    try:
        provider = config.providers.get(name)
        if provider is None:
            raise BadInput(f"provider `{name}` is no longer in remit.yaml")
        # Otherwise an edit could send the prompts elsewhere, or make them look free.
        if allowance.endpoint != config.endpoint(name, allowance.model):
            raise BadInput(f"the address or price at `{name}` is not the one that was approved")
        if provider.api != kind.api:
            raise BadInput(f"provider `{name}` has `api: {provider.api}`, which has no {kind.path}")
        if api_key := credential(provider.api_key):
            refuse_placeholder(api_key, f"${provider.api_key}")
        return provider, api_key, Tariff.of(config, allowance.model)
    except (BadInput, PlaceholderKey) as error:
        raise Refusal("configuration", f"The relay cannot call the model: {error}.") from None


def checked(kind: type[Call], body: bytes, model: str) -> Call:
    try:
        return kind(body, model)
    except NotAllowed as error:
        raise Refusal("request", f"The relay refused the call: {error}.") from None


def reservation_for(
    call: Call, call_id: str, tariff: Tariff, lease: Envelope, *, patient: bool
) -> ReservationRequest:
    input_usd, per_output = tariff.ceiling(call.most_input_tokens, long_cache=call.long_cache)
    return ReservationRequest(
        call=call_id,
        lease=lease,
        input_tokens=call.most_input_tokens,
        input_usd=input_usd,
        output_tokens=call.output_tokens,
        least_output_tokens=call.least_output_tokens,
        usd_per_output_token=per_output,
        patient=patient,
    )


async def _reserve(
    service: Service, lease: Signed[LeaseGranted], call_id: str, call: Call, tariff: Tariff
) -> int:
    started = time.monotonic()
    while (waited := time.monotonic() - started) < _WAIT_FOR_LEDGER_SECONDS:
        patient = waited < _WAIT_FOR_HOLDS_SECONDS
        request = reservation_for(call, call_id, tariff, lease.envelope, patient=patient)
        reservation = await service.ask(lease.contract, request)
        if reservation.outcome == "reserved":
            return reservation.output_tokens
        if reservation.outcome != "busy":
            raise Refusal("budget", reservation.detail or "The budget allows no more model calls.")
        await asyncio.sleep(0.1)
    raise Unavailable("the ledger stayed busy")
