"""Keeps what an agent has done so far, for its next attempt or for a revision. No I/O.

A worker stores its last save only once it has been cut off. So this can still change after a
contract has ended, and `ContractState.saving` says whether it may.
"""

from datetime import datetime, timedelta
from typing import Any

from remit_contracts.messages import (
    ORDERS,
    AuthorOrder,
    DeadlineReached,
    LeaseGranted,
    LeaseLapsed,
    Result,
    WorkFailed,
    WorkSaved,
)
from remit_contracts.state import State
from remit_contracts.work.candidate import Unfinished
from remit_controller.progress import Progress, Work

_PATIENCE = timedelta(seconds=30)


def note(progress: Progress, event: object) -> Progress:
    """Before the lifecycle's rule. A result must be that of the attempt in progress."""
    work, saves, state = progress.work, progress.saves, progress.standing.state
    if work is None or state not in {State.RUNNING, State.STOPPED, State.QUARANTINED}:
        return progress
    match event:
        case WorkSaved() if event.order == work.order and event.attempt <= work.attempt:
            return _kept(progress, work, event)
        case LeaseGranted() if event.order == work.order and state is State.RUNNING:
            return _with(progress, leased=max(saves.leased, event.attempt))
        case LeaseLapsed() if (event.order, event.attempt) == (work.order, saves.leased):
            return _with(progress, leased=0)
        case Result() if state is State.RUNNING and not isinstance(event, WorkFailed):
            return _with(progress, settled=work.attempt, finished=work.attempt).but(unfinished=None)
        case DeadlineReached() if saves.until and event.at >= saves.until:
            return _with(progress, leased=0)
    return progress


def settle(before: Progress, after: Progress, now: datetime) -> Progress:
    """After the lifecycle's rule: whether an ended contract waits for a last save."""
    state, saves = after.standing.state, after.saves
    if not state.final:
        return after
    if state is not State.STOPPED:
        after = after.but(unfinished=None)
    was_at_work = before.standing.saving or before.standing.state is State.RUNNING
    saving = was_at_work and saves.leased > saves.settled and not state.succeeded
    until = (saves.until or now + _PATIENCE) if saving else None
    return _with(after, until=until).but(saving=saving)


def _kept(progress: Progress, work: Work, kept: WorkSaved) -> Progress:
    progress = _with(progress, settled=max(progress.saves.settled, kept.attempt - kept.interim))
    if not (issubclass(ORDERS[work.role], AuthorOrder) and _replaces(kept, progress)):
        return progress
    progress = _with(progress, latest=(kept.attempt, kept.version))
    return progress.but(unfinished=_content(kept))


def _content(kept: WorkSaved) -> Unfinished | None:
    saved = Unfinished(files=kept.remains, session=kept.session, afresh=kept.afresh)
    return None if saved == Unfinished() else saved


def _replaces(kept: WorkSaved, progress: Progress) -> bool:
    """An attempt may have begun before the last one's save arrived, so having less loses."""
    attempt, version = progress.saves.latest
    if kept.attempt <= progress.saves.finished:
        return False
    if kept.attempt == attempt:
        return kept.version > version
    return (_worth(_content(kept)), kept.attempt) > (_worth(progress.standing.unfinished), attempt)


def _worth(saved: Unfinished | None) -> int:
    """Files count for more than a conversation alone, and that for more than nothing."""
    return 0 if saved is None else 1 if saved.files is None else 2


def _with(progress: Progress, **changes: Any) -> Progress:
    return progress.but(saves=progress.saves.model_copy(update=changes))
