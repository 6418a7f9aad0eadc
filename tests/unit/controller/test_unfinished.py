"""What the controller keeps of work that was cut short."""

from datetime import timedelta
from itertools import permutations

import pytest

from remit_contracts import messages
from remit_contracts.roles import Role
from remit_contracts.state import Delay
from remit_contracts.work.candidate import SavedFiles, Session
from remit_controller import unfinished
from remit_record import peek
from support.scenario import Scenario
from support.world import NOW, candidate, digest, git_id


def files(name):
    return SavedFiles(commit=git_id(name), bundle=digest(name), diff=digest(name))


def kept(play, name, version, attempt=1, interim=True):
    return messages.WorkSaved(
        order=play.progress.work.order,
        attempt=attempt,
        version=version,
        interim=interim,
        remains=files(name),
        session=Session(agent="codex", artifact=digest(name)),
    )


def leased(role=Role.IMPLEMENTATION, **limits):
    play = Scenario(**limits).reach(role)
    lease = play.world.lease(role, order=play.progress.work.order, attempt=1)
    return play.receive(peek(lease, messages.LeaseGranted).data)


def test_the_next_attempt_gets_the_latest_save_in_whatever_order_they_arrive():
    play = leased()
    saves = [kept(play, "a", 1), kept(play, "b", 2), kept(play, "c", 3, interim=False)]
    for arrivals in permutations(saves):
        play = leased().fail()
        for save in arrivals:
            play.receive(save)
        order = play.wait().order
        assert (order.attempt, order.unfinished.files) == (2, files("c"))
        assert order.unfinished.session.artifact == digest("c")


def test_a_late_save_of_an_earlier_attempt_does_not_replace_a_later_ones():
    play = leased().go_silent().wait()
    play.receive(kept(play, "new", 1, attempt=2))
    play.receive(kept(play, "old", 9, interim=False))
    assert play.standing.unfinished_files == files("new")


@pytest.mark.parametrize("session", [None, Session(agent="codex", artifact=digest("new"))])
def test_an_attempt_that_saved_no_files_does_not_lose_those_of_an_earlier_one(session):
    late = kept(leased(), "late", 1, interim=False)
    empty = late.model_copy(update={"attempt": 2, "remains": None, "session": session})
    for arrivals in permutations([late, empty]):
        play = leased().go_silent().wait().fail()
        for save in arrivals:
            play.receive(save)
        assert play.wait().order.unfinished.files == files("late")


def test_an_attempt_that_saved_nothing_does_not_lose_an_earlier_conversation():
    late = kept(leased(), "late", 1, interim=False).model_copy(update={"remains": None})
    empty = late.model_copy(update={"attempt": 2, "session": None})
    for arrivals in permutations([late, empty]):
        play = leased().go_silent().wait().fail()
        for save in arrivals:
            play.receive(save)
        assert play.wait().order.unfinished.session == late.session


def test_an_attempt_may_undo_its_own_work():
    play = leased()
    play.receive(kept(play, "a", 1)).receive(
        kept(play, "b", 2).model_copy(update={"remains": None})
    )
    assert play.standing.unfinished_files is None


def test_no_save_counts_once_its_order_has_a_result():
    play = leased()
    late = kept(play, "late", 1, interim=False)
    progress = unfinished.note(play.progress, messages.CandidateProduced.model_construct())
    assert unfinished.note(progress, late).standing.unfinished is None


def test_the_attempt_after_a_refused_result_may_save():
    play = leased()
    play.produce(candidate(task="another")).wait()
    assert play.order.attempt == 2
    assert play.receive(kept(play, "next", 1, attempt=2)).standing.unfinished_files == files("next")


def test_a_finished_order_leaves_nothing_unfinished():
    play = leased()
    first, late = kept(play, "a", 1), kept(play, "b", 2)
    assert play.receive(first).succeed().standing.unfinished is None
    assert play.ignores(late)


@pytest.mark.parametrize("stop", [Scenario.exhaust, Scenario.revoke, Scenario.wait])
def test_a_stopped_contract_takes_its_workers_last_save(stop):
    play = stop(leased())
    assert play.standing.saving
    play.receive(kept(play, "last", 1, interim=False))
    assert (play.standing.saving, play.progress.wake_at) == (False, None)
    assert play.standing.work_to_carry_on == files("last")


def test_a_worker_that_never_saves_is_given_up_on_and_its_checkpoint_stands():
    play = leased()
    play.receive(kept(play, "a", 1)).exhaust().wait()
    assert (play.now - NOW, play.standing.saving) == (timedelta(seconds=30), False)
    assert play.standing.work_to_carry_on == files("a")


def test_nothing_is_awaited_from_a_worker_that_is_dead_or_never_began():
    assert not leased(attempts=1).go_silent().standing.saving
    assert not Scenario().admit().revoke().standing.saving


def test_quarantined_work_is_not_to_be_carried_on():
    play = leased()
    play.receive(kept(play, "a", 1)).fail("unfit").receive(kept(play, "b", 2, interim=False))
    assert (play.outcome, play.standing.unfinished) == ("quarantined", None)
    assert Scenario().reach(Role.VALIDATION).fail("unfit").standing.work_to_carry_on is None


def test_what_the_tests_left_is_nobodys_work():
    play = leased(Role.VALIDATION).revoke()
    play.receive(kept(play, "litter", 1, interim=False))
    assert play.standing.work_to_carry_on == play.standing.candidate


def test_a_wait_uses_no_attempt_and_is_named_if_time_runs_out():
    play, delay = leased(), Delay(cause="The provider said 429.", until=NOW)

    def said(version, delay):
        order = play.progress.work.order
        return messages.CallDelayed(order=order, attempt=1, version=version, delay=delay)

    assert play.receive(said(2, None)).ignores(said(1, delay))
    assert play.receive(said(3, delay)).standing.delay == delay
    assert (play.wait().outcome, play.standing.used.attempts) == ("stopped time", 1)
    assert "The provider said 429." in play.standing.detail


@pytest.mark.parametrize("ends", [Scenario.fail, Scenario.go_silent])
def test_when_a_publisher_gives_out_in_doubt_another_looks(ends):
    play = Scenario().reach(Role.PUBLICATION).doubt().wait()
    assert play.progress.wake_at is None
    assert [type(order).__name__ for order in ends(play).wait().orders] == ["Query"]
