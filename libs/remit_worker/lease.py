"""A worker's side of a lease."""

import asyncio
import time
from contextlib import suppress
from datetime import UTC, datetime

from remit_bus import Unavailable
from remit_contracts.messages import LeaseGranted, LeaseRenewal, Result, Submission
from remit_record import Signed
from remit_service import Service

_RENEWALS_PER_TERM = 4
_SHORTEST_WAIT_SECONDS = 0.1


class LeaseLost(Exception):
    """The broker refused the lease, or could not be reached for as long as it lasts."""


class HeldLease:
    def __init__(self, service: Service, granted: Signed[LeaseGranted]) -> None:
        self.granted = granted
        self._service = service
        self._renewed = time.monotonic()
        self._renew_now = asyncio.Event()

    @property
    def seconds_left(self) -> float:
        """Until the approval ends, by this host's clock. The broker's is the one that counts."""
        return (self.granted.data.expires_at - datetime.now(UTC)).total_seconds()

    def renew_now(self) -> None:
        self._renew_now.set()

    async def renew(self) -> None:
        """Raises `LeaseLost`."""
        lease, asked = self.granted.data, time.monotonic()
        await self._ask(LeaseRenewal(order=lease.order, generation=lease.generation))
        self._renewed = asked

    async def submit(self, result: Result) -> None:
        """Raises `LeaseLost`."""
        await self._ask(
            Submission(result=self._service.key.sign_event(self.granted.contract, result))
        )

    def explain(self, lost: LeaseLost) -> str:
        """Why the work was cut off, for its log."""
        if self.seconds_left < 1:
            return "the time limit was reached, or the approval expired"
        if str(lost) == "ended":
            return "the contract was stopped or revoked"
        return "the broker did not renew the lease in time"

    async def _ask(self, request: LeaseRenewal | Submission) -> None:
        patience = self._renewed + self.granted.data.seconds - time.monotonic()
        try:
            lease_reply = await self._service.ask(self.granted.contract, request, patience)
        except Unavailable as error:
            raise LeaseLost(str(error)) from None
        if lease_reply.refusal:
            raise LeaseLost(lease_reply.refusal)

    async def keep(self) -> None:
        """Renew for as long as possible, then raise `LeaseLost`."""
        interval = self.granted.data.seconds / _RENEWALS_PER_TERM
        while True:
            with suppress(TimeoutError):
                wait = max(min(interval, self.seconds_left), _SHORTEST_WAIT_SECONDS)
                async with asyncio.timeout(wait):
                    await self._renew_now.wait()
            self._renew_now.clear()
            await self.renew()
