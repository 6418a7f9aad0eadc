"""The checkpoints that are made while an agent works."""

import asyncio
from types import SimpleNamespace

import pytest

from remit_contracts.work.candidate import SavedFiles, Session, Unfinished
from remit_worker import Job
from remit_worker.checkpoints import Checkpointer
from support.world import digest, git_id


async def test_checkpoints_end_even_if_clearing_up_hides_the_cancellation():
    begun, saves = asyncio.Event(), []

    async def save(live):
        saves.append(live)
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            if len(saves) == 1:
                raise OSError("Directory not empty")

    service = SimpleNamespace(config=SimpleNamespace(checkpoint=0))
    job = Job(service, None, SimpleNamespace(order="1-implementation"), None, None, held=None)
    job.checkpointer = SimpleNamespace(last=None, save=save)
    async with asyncio.timeout(30), job.checkpoints():
        await begun.wait()
    assert saves == [True]


def saved(commit="a", diff="a", said="a", afresh=False):
    files = SavedFiles(commit=git_id(commit), bundle=digest(commit), diff=digest(diff))
    session = Session(agent="codex", artifact=digest(said))
    return Unfinished(files=files, session=session, afresh=afresh)


@pytest.mark.parametrize("change", [{"diff": "b"}, {"said": "b"}, {"afresh": True}])
def test_given_work_is_announced_only_once_the_attempt_has_added_to_it(change):
    checkpointer = Checkpointer(None, None, git_id("base"))
    checkpointer.start_from(saved())
    checkpointer.last = saved(commit="b")
    assert checkpointer.to_announce() == Unfinished()
    # Going back is announced too, or the save in between would stand.
    for last in (saved(**change), saved()):
        checkpointer.last = last
        assert checkpointer.to_announce() == last
