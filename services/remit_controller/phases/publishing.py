"""Publication, including a push whose outcome is uncertain."""

from datetime import datetime

from remit_contracts.messages import (
    DeadlineReached,
    LeaseLapsed,
    PublicationConfirmed,
    PublicationDoubted,
    PublicationWithheld,
    WorkFailed,
)
from remit_contracts.state import StopReason
from remit_controller.phases.table import PUBLISHED, PUBLISHING, STOPPED, UNCERTAIN, Table
from remit_controller.progress import Progress, Query, Stop, Unsendable
from remit_controller.transitions import (
    WORTH_ANOTHER_ATTEMPT,
    Outcome,
    backoff,
    close,
    current,
    in_progress,
    stop,
)

RULES = Table()


@RULES.when(PublicationConfirmed, PUBLISHING, UNCERTAIN, to={PUBLISHED})
def _confirmed(progress: Progress, event: PublicationConfirmed, _: datetime) -> Outcome:
    return close(progress.but(publication=event.publication), PUBLISHED, "")


@RULES.when(PublicationWithheld, PUBLISHING, UNCERTAIN, to={STOPPED})
def _withheld(progress: Progress, event: PublicationWithheld, _: datetime) -> Outcome:
    if (why := progress.stopping) is None:
        return stop(progress, StopReason.PUBLICATION, event.detail)
    detail = why.detail if why.reason is StopReason.REVOKED else f"{why.detail} {event.detail}"
    return stop(progress, why.reason, detail)


@RULES.when(PublicationDoubted, PUBLISHING, UNCERTAIN, to={UNCERTAIN})
def _doubted(progress: Progress, event: PublicationDoubted, now: datetime) -> Outcome:
    retry_at = now + backoff(progress.doubts, first=2, longest=6 * 3600)
    doubts = progress.doubts + 1
    after = progress.but(state=UNCERTAIN, detail=event.detail, retry_at=retry_at, doubts=doubts)
    # A dead publisher's doubt can arrive while the next attempt waits, and it takes that timer.
    was_due = progress.standing.state is PUBLISHING and progress.standing.retry_at
    return after, [current(progress)] if was_due and progress.outline.on_forge else []


@RULES.when(LeaseLapsed, UNCERTAIN, to=set())
def _lapsed_in_doubt(progress: Progress, event: LeaseLapsed, now: datetime) -> Outcome:
    if not in_progress(progress, event.order, event.attempt):
        return progress, []
    # It may have died, or have left a doubt that no write could end.
    return _replace_publisher(progress, now, "The publisher could not confirm its work.")


@RULES.when(WorkFailed, UNCERTAIN, to=set())
def _failed_in_doubt(progress: Progress, event: WorkFailed, now: datetime) -> Outcome:
    if event.failure in WORTH_ANOTHER_ATTEMPT:
        return _replace_publisher(progress, now, event.detail)
    return _give_up(progress, now, StopReason.PUBLICATION, event.detail)


@RULES.when(Unsendable, UNCERTAIN, to=set())
def _unsendable_in_doubt(progress: Progress, event: Unsendable, now: datetime) -> Outcome:
    return _give_up(progress, now, StopReason.ENVIRONMENT, event.detail)


def _replace_publisher(progress: Progress, now: datetime, fault: str) -> Outcome:
    """On a forge a write can safely be sent again. Elsewhere, someone must at least look."""
    outline, work = progress.outline, current(progress)
    if not outline.on_forge or progress.stopping:
        return progress.but(retry_at=progress.standing.retry_at or now), []
    if progress.standing.used.attempts >= outline.limits.attempts:
        return _give_up(progress, now, StopReason.ATTEMPTS, f"{fault} No attempt is left.")
    again = work.model_copy(update={"attempt": work.attempt + 1})
    return progress.using(attempts=1).but(work=again), [again]


def _give_up(progress: Progress, now: datetime, reason: StopReason, detail: str) -> Outcome:
    """No publisher follows, so the next look may settle it."""
    why = progress.stopping or Stop(reason=reason, detail=detail)
    return progress.but(retry_at=now, stopping=why), []


@RULES.when(DeadlineReached, UNCERTAIN, to=set())
def _look_again(progress: Progress, event: DeadlineReached, _: datetime) -> Outcome:
    retry_at = progress.standing.retry_at
    if retry_at is None or event.at < retry_at:
        return progress, []
    return progress.but(retry_at=None), [Query()]
