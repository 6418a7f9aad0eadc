"""The controller's reports and replies. Its orders are in `orders`."""

from remit_contracts.message import Fact, Message, Request
from remit_contracts.messages.admission import DecisionAnswered
from remit_contracts.roles import AUTHORS, WORKER, Party
from remit_contracts.state import ContractState, State
from remit_contracts.values import (
    Count,
    Digest,
    Remark,
    Timestamp,
)
from remit_contracts.work.notes import Note


class ContractStarted(Fact, type="remit.contract.started", by=[Party.CONTROLLER]):
    """The limits on concurrent contracts let this one begin. Its time counts from `at`."""

    at: Timestamp


class PublicationQueried(
    Fact, type="remit.publication.queried", by=[Party.CONTROLLER], to=[Party.PUBLISHER]
):
    """Tells the publisher to start no push, and to report on one that it has started."""

    # Why no publisher will be ordered again. What has landed is then all that there will be.
    stopped: Remark | None = None


class DeadlineReached(Fact, type="remit.deadline.reached", by=[Party.CONTROLLER]):
    at: Timestamp


class StateReport(Fact):
    """The highest `version` is the latest, in whatever order reports arrive."""

    version: Count
    standing: ContractState


class ContractAdvanced(StateReport, type="remit.contract.advanced", by=[Party.CONTROLLER]):
    pass


class ContractClosed(
    StateReport,
    type="remit.contract.closed",
    by=[Party.CONTROLLER],
    to=[Party.BROKER, Party.PUBLISHER],
):
    pass


class NoteAnswered(DecisionAnswered, type="remit.note.answered", by=[Party.CONTROLLER]):
    """It has the `note` as it was taken, or else a `refusal`."""

    note: Note | None = None


class NoteList(Message, type="remit.notes.listed", by=[Party.CONTROLLER]):
    notes: tuple[Note, ...] = ()


class NotesRequest(
    Request[NoteList],
    type="remit.notes.list",
    by=[WORKER[role] for role in AUTHORS],
    to=[Party.CONTROLLER],
):
    pass


class RecordExported(Message, type="remit.record.exported", by=[Party.CONTROLLER]):
    artifact: Digest | None = None


class RecordRequest(
    Request[RecordExported],
    type="remit.record.export",
    by=[Party.GATEWAY, Party.GOVERNANCE, Party.PUBLISHER],
    to=[Party.CONTROLLER],
):
    pass


class Collected(Message, type="remit.artifacts.collected", by=[Party.CONTROLLER]):
    artifacts: Count
    bytes: Count


class CollectionRequest(
    Request[Collected], type="remit.artifacts.collect", by=[Party.GATEWAY], to=[Party.CONTROLLER]
):
    """Drop the logs and sandboxes of contracts that ended more than this long ago."""

    older_than_seconds: Count


class JournalSealed(Message, type="remit.journal.sealed", by=[Party.CONTROLLER]):
    """The digests of a contract's events, in order, and where they had brought it."""

    digest: Digest
    state: State
    events: tuple[Digest, ...]
