"""What a read-back means, and which write, if any, may follow it.

On plain git there is one push, ever. If its reply is lost, absence proves nothing: it can land
late, and a branch that landed can be deleted.

On a forge the branch and the record land together, and the record outlives the branch. So a missing
record proves that no push has landed, and the same compare-and-swap may be sent again. Likewise a
pull request, once opened, can be found in every state. Then come the text and the request for
review. Once the push has landed, the contract is published, whatever else fails.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

from remit_contracts.contract import Destination
from remit_contracts.message import Envelope, Fact
from remit_contracts.messages import (
    PublicationConfirmed,
    PublicationDoubted,
    PublicationReconciled,
    PublicationWithheld,
)
from remit_contracts.state import Publication
from remit_contracts.values import Count, Digest, OpenModel, Remark
from remit_git import Commit
from remit_integrations.forges.model import PullRequest
from remit_publisher.description import describes
from remit_record import Signed

_WORKFLOWS_ADVICE = ". Give the token the Workflows permission, then run `remit revise`."


class Write(Enum):
    PUSH = "push of"
    DESCRIBE = "pull request for"
    ASK = "request for a review of"
    WITHDRAW = "closing of a second pull request for"


class WriteAttempts(OpenModel):
    """`sent` counts the writes that may have had an effect. One that was refused had none."""

    sent: Count = 0
    refusal: Remark | None = None
    # The refusal may have been of a copy, so it counts only beside a read-back.
    needs_look: bool = False


class Intent(OpenModel):
    """What a read-back must find, and how far the writes have got."""

    digest: Digest
    announced: Envelope
    # The latest that a publisher worked under.
    lease: Envelope
    expected: Publication
    destination: Destination
    # These spare a read-back fetching the whole history.
    bundles: tuple[Digest, ...]
    # The pull request to update or, without one, the forge's highest number before the push.
    number: Count | None = None
    newest: Count = 0
    # That pull request is Remit's own, and so need not be a draft.
    own: bool = False
    pull_request_announced: Envelope | None = None
    push: WriteAttempts = WriteAttempts(sent=1)
    text: WriteAttempts = WriteAttempts()
    # Only a request that was answered counts as sent: repeating one does no harm.
    review: WriteAttempts = WriteAttempts()
    withdrawal: WriteAttempts = WriteAttempts()

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class RemoteState:
    """What the remote showed. With `trouble`, it showed less than was asked."""

    branch: Commit | None = None
    recorded: Commit | None = None
    pulls: tuple[PullRequest, ...] = ()
    trouble: str | None = None


def next_step(
    intent: Intent,
    remote_state: RemoteState,
    *,
    authorized: bool,
    because: str = "authority had ended",
) -> Write | Fact:
    """Only the remote can confirm a push, and only a refusal proves that nothing was written."""
    if not _landed(intent, remote_state):
        return _before_landing(intent, remote_state, authorized)
    if intent.destination.forge is None:
        return _confirmed(intent, remote_state)
    if remote_state.trouble:
        return _doubt(
            intent, f"landed, but its pull request cannot be read back ({remote_state.trouble})"
        )
    if remote_state.pulls:
        return _with_pull_request(intent, remote_state, authorized)
    text, in_place = intent.text, remote_state.branch == _ours(intent)
    if authorized and in_place and text.refusal is None:
        return Write.DESCRIBE
    if text.sent:
        return _doubt(intent, "landed, and a pull request was asked for, but none is there")
    why = text.refusal or (because.rstrip(".") if in_place else "the branch had been changed")
    return _confirmed(intent, remote_state, f"No pull request was opened: {why}.")


def is_stuck(intent: Intent) -> bool:
    """Whether a doubt is one that no further write can end."""
    return intent.destination.forge is None or bool(intent.push.refusal or intent.text.refusal)


def unfinished(intent: Intent, write: Write) -> str:
    return f"The {write.value} {intent.expected.branch} has not succeeded yet."


def reconcile(
    intent: Intent, remote_state: RemoteState, said: Signed[PublicationReconciled]
) -> Fact | str:
    """How a person's decision settles a doubt or, if the remote contradicts it, why it does not."""
    who, branch, note = said.signer.name, intent.expected.branch, said.data.note
    if not said.signer.reaches(intent.expected.repository):
        return said.signer.out_of_reach
    if said.data.digest != intent.digest:
        return f"it names the digest {said.data.digest}, which is another contract's"
    if not said.data.published:
        if _landed(intent, remote_state):
            return f"the push of {branch} did land; reconcile it as published"
        return PublicationWithheld(detail=f"{who} signed that {branch} was not published: {note}")
    seen = next_step(intent, remote_state, authorized=False)
    if isinstance(seen, PublicationConfirmed):
        return seen
    if not isinstance(seen, PublicationDoubted):
        return f"the remote refused the push of {branch}"
    confirmed = _confirmed(
        intent, remote_state, seen.detail, f"{who} signed that it is published: {note}"
    )
    return confirmed.model_copy(update={"decision": said.envelope})


def _before_landing(intent: Intent, remote_state: RemoteState, authorized: bool) -> Write | Fact:
    push = intent.push
    if not push.sent and not (remote_state.trouble and push.needs_look):
        branch = intent.expected.branch
        advice = _WORKFLOWS_ADVICE * ("to create or update workflow" in (push.refusal or ""))
        return PublicationWithheld(detail=f"The remote refused {branch}: {push.refusal}{advice}")
    if remote_state.trouble:
        return _doubt(intent, f"was started, but it cannot be read back ({remote_state.trouble})")
    if authorized and not is_stuck(intent):
        return Write.PUSH
    seen = (
        f"is at another commit, {remote_state.branch.id[:12]}"
        if remote_state.branch
        else "is not there"
    )
    again = f". It was not sent again: {push.refusal.rstrip('.')}" if push.refusal else ""
    return _doubt(intent, f"was started, but the branch {seen}{again}")


def _with_pull_request(intent: Intent, remote_state: RemoteState, authorized: bool) -> Write | Fact:
    pull, text, review = _the_one(intent, remote_state.pulls), intent.text, intent.review
    in_place, objection, caveats = (
        remote_state.branch == _ours(intent),
        _objection(intent, pull),
        [],
    )
    may_write = authorized and in_place and objection is None
    if authorized and duplicates(intent, remote_state) and intent.withdrawal.refusal is None:
        return Write.WITHDRAW
    if not describes(pull.body, intent.digest):
        if may_write and text.refusal is None:
            return Write.DESCRIBE
        caveats.append(_undone("The pull request's text was not updated", text))
    if not review.sent:
        if may_write and review.refusal is None:
            return Write.ASK
        caveats.append(_undone("The maintainer's review was not requested", review))
    if in_place and pull.state == "open" and pull.head != intent.expected.commit:
        return _doubt(intent, f"landed, but pull request {pull.number} does not show it yet")
    if objection:
        caveats.append(f"The pull request {objection}.")
    caveats += [
        f"Pull request {other.number}, which is {other.state}, is for the same branch."
        for other in remote_state.pulls
        if other is not pull
    ]
    return _confirmed(intent, remote_state, *caveats)


def pull_request_in(intent: Intent, remote_state: RemoteState) -> PullRequest | None:
    return _the_one(intent, remote_state.pulls) if remote_state.pulls else None


def duplicates(intent: Intent, remote_state: RemoteState) -> list[PullRequest]:
    """Gitea lets through two openings that arrive together. The first stays."""
    drafts = (pull for pull in remote_state.pulls if _objection(intent, pull) is None)
    return [pull for pull in drafts if describes(pull.body, intent.digest)][1:]


def _the_one(intent: Intent, pulls: tuple[PullRequest, ...]) -> PullRequest:
    target = intent.destination.target
    return min(pulls, key=lambda pull: (pull.target != target, pull.state != "open"))


def _objection(intent: Intent, pull: PullRequest) -> str | None:
    """Since the push, a person may have opened one into another branch, or changed its target."""
    if pull.target != intent.destination.target:
        return f"is into {pull.target}, which is not what was approved"
    return pull.objection_if(own=intent.own)


def _ours(intent: Intent) -> Commit:
    return Commit(intent.expected.commit, intent.expected.tree, intent.expected.parents)


def _landed(intent: Intent, remote_state: RemoteState) -> bool:
    return _ours(intent) in (remote_state.branch, remote_state.recorded)


def _undone(what: str, tries: WriteAttempts) -> str:
    return f"{what}: {tries.refusal.rstrip('.')}." if tries.refusal else f"{what}."


def _doubt(intent: Intent, what: str) -> PublicationDoubted:
    return PublicationDoubted(detail=f"A push of {intent.expected.branch} {what}.")


def _confirmed(intent: Intent, remote_state: RemoteState, *caveats: str) -> PublicationConfirmed:
    if _landed(intent, remote_state) and remote_state.branch != _ours(intent):
        since = f"moved to {remote_state.branch.id[:12]}" if remote_state.branch else "been deleted"
        caveats = (f"Since the push, the branch has {since}.", *caveats)
    pull = pull_request_in(intent, remote_state)
    found = {"url": pull.url, "pull_request": pull.number, "outcome": pull.state} if pull else {}
    return PublicationConfirmed(
        intent=intent.announced,
        pull_request_intent=intent.pull_request_announced,
        publication=Publication(**dict(intent.expected) | found | {"caveats": caveats}),
    )
