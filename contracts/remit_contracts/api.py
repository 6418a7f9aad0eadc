"""The models of the gateway's HTTP API."""

from datetime import UTC, datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any

from remit_contracts.contract import Limits
from remit_contracts.message import Envelope
from remit_contracts.messages import ContractProposed, DecisionAnswered, Spend
from remit_contracts.operations import ParkedList, ServiceCheck
from remit_contracts.state import ContractState, State
from remit_contracts.terms.follow import Cause, Follow
from remit_contracts.terms.standing import Total
from remit_contracts.values import ContractId, Count, Digest, GitId, OpenModel, Timestamp


class Need(StrEnum):
    """Why a contract needs a person, with the most urgent first."""

    UNCERTAIN = "uncertain"
    QUARANTINE = "quarantine"
    PAUSED = "paused"
    APPROVAL = "approval"
    HOLD = "hold"
    STOPPED = "stopped"


class RoundSummary(OpenModel):
    """One round of `follow`. `commit` is what it pushed."""

    id: ContractId
    causes: tuple[Cause, ...]
    state: State
    qualifier: str | None = None
    detail: str = ""
    spend: Spend
    commit: GitId | None = None


class Status(ContractState):
    """A contract's state, its limits and spend, and what it is waiting for."""

    id: ContractId
    kind: str
    title: str
    repository: str
    base: str
    branch: str
    pull_request: Count | None = None
    revises: ContractId | None = None
    # The oldest first, without those that were rejected or withdrawn before approval.
    revised_by: tuple[ContractId, ...] = ()
    maintainer: str
    proposer: str
    proposed_at: Timestamp
    may_continue: bool
    waiting_for: str | None = None
    needs: Need | None = None
    revoked: bool
    limits: Limits
    spend: Spend
    # Of a standing approval: its totals, and the contracts that it started, the oldest first. Its
    # `spend` is the sum of theirs, and its `limits` are those for each in its first repository.
    total: Total | None = None
    contracts: tuple[ContractId, ...] = ()

    # Of a change with `follow`: the rounds and retests that it started, the oldest first. What
    # they cost is not in its `spend`.
    follow: Follow | None = None
    rounds: tuple[ContractId, ...] = ()
    round_summaries: tuple[RoundSummary, ...] = ()
    retests: tuple[ContractId, ...] = ()
    # Of a round or a retest, whether or not it was covered.
    round_of: ContractId | None = None
    causes: tuple[Cause, ...] = ()
    retest: bool = False

    @property
    def budget_usd(self) -> Decimal:
        """What `spend` counts against."""
        return self.total.usd if self.total else self.limits.usd

    @property
    def most_usd(self) -> Decimal:
        return self.budget_usd + (self.follow.usd if self.follow else 0)

    @property
    def followed_until(self) -> datetime | None:
        return self.approval.rounds_end_at(self.follow) if self.follow and self.approval else None

    @property
    def is_followed(self) -> bool:
        """Whether its signature could still start a round. A closed pull request may reopen."""
        published, until = self.publication, self.followed_until
        lasts = until is not None and datetime.now(UTC) < until and not self.revoked
        return lasts and published is not None and published.outcome != "merged"


class WorkSoFar(OpenModel):
    """The artifact `diff` leads from the approved revision to `commit`. It may be missing."""

    commit: GitId | None = None
    diff: Digest | None = None
    unfinished: bool = False


class DraftedProposal(OpenModel):
    """`proposal` is the data of a `remit.contract.proposed` event. Its artifacts are stored."""

    proposal: ContractProposed
    warnings: tuple[str, ...]


class EventPage(OpenModel):
    """Events in the order that the gateway stored them. Ask again from `position` for more."""

    events: tuple[Envelope, ...]
    position: Count


class LogEntry(OpenModel):
    """One message on the stream: an event and its `signer`, or a `problem` and an `excerpt`.

    With a problem, `type` and `contract` are only what the message's subject claimed.
    """

    position: Count
    at: Timestamp
    type: str
    contract: ContractId | None = None
    envelope: Envelope | None = None
    signer: str | None = None
    problem: str | None = None
    excerpt: str | None = None


class EventLog(OpenModel):
    """Ask again from `position` for the next entries. With `more`, some are waiting already."""

    entries: tuple[LogEntry, ...]
    position: Count
    more: bool


class StoredArtifact(OpenModel):
    digest: Digest


class EventReceipt(StoredArtifact):
    """The event is stored and will be delivered. `answer` is missing until it has been judged."""

    answer: DecisionAnswered | None = None


class Health(OpenModel):
    """`key` is the gateway's key id: the audience of an access token."""

    healthy: bool
    key: Digest


class ServiceHealth(OpenModel):
    """Without a `checkup`, a service that is `running` did not answer in time.

    One that is not `essential` runs only where it is wanted, or once it has work.
    """

    name: str
    essential: bool
    running: bool
    checkup: ServiceCheck | None = None

    @property
    def troubled(self) -> bool:
        return self.checkup is None and (self.running or self.essential)

    @property
    def condition(self) -> str:
        if self.running:
            return "healthy" if self.checkup else "not answering"
        return "not running" if self.essential else "not started"


class Parked(ParkedList):
    service: str


SHARED_OF_A_PROVIDER = frozenset({"api", "base_url", "vendor", "prices"})
SHARED_OF_A_REPOSITORY = frozenset({"url", "forge", "api_url", "defaults"})


class SharedSettings(OpenModel):
    """The part of remit.yaml that pinning needs. It holds and names no credential."""

    config: dict[str, Any]
    prompts: dict[str, str]


class Problem(OpenModel):
    detail: str
