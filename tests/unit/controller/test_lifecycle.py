from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remit_contracts.messages import PublicationWithheld
from remit_contracts.roles import Role
from remit_contracts.state import State
from remit_contracts.work.evidence import Violation
from remit_controller.progress import Query, Unsendable
from support.scenario import Scenario
from support.world import after, candidate, changed, git_id

WORKING = [Role.IMPLEMENTATION, Role.VALIDATION, Role.REVIEW]


def publishing(**limits):
    return Scenario(**limits).reach(Role.PUBLICATION)


def test_work_is_made_tested_reviewed_and_then_published():
    run, roles = Scenario().propose(), []
    assert run.orders == []
    run.admit()
    while run.orders:
        roles += [order.role for order in run.orders]
        run.succeed()
    assert [role for role in roles[:-1] if role in WORKING] == WORKING
    assert (roles[-1], run.outcome) == (Role.PUBLICATION, "published")
    assert run.standing.publication.commit == run.standing.candidate.commit


OUTSIDE = {"outcome": "out_of_scope", "violations": [Violation(path="a", reason="protected")]}
UNCHANGED = changed(candidate(), tree=git_id("base tree"))
ENDINGS = [
    ("rejected", lambda: Scenario().propose().reject()),
    ("stopped expired", lambda: Scenario().propose().wait()),
    ("stopped expired", lambda: Scenario().admit(expires_at=after(minutes=1)).wait()),
    ("stopped time", lambda: Scenario().admit().wait()),
    ("stopped time", lambda: Scenario().admit().fail().wait(after(hours=1))),
    ("stopped revoked", lambda: Scenario().revoke().admit()),
    ("stopped revoked", lambda: Scenario().reach(Role.REVIEW).revoke()),
    ("stopped revoked", lambda: publishing().revoke()),
    ("stopped budget", lambda: Scenario().admit().exhaust()),
    ("stopped no_change", lambda: Scenario().produce(UNCHANGED)),
    ("stopped turns", lambda: Scenario(turns=1).admit()),
    ("stopped turns", lambda: Scenario(turns=2).fail_tests()),
    ("stopped turns", lambda: Scenario(turns=3).produce(candidate(), turns=3).validate()),
    ("stopped turns", lambda: Scenario(turns=2).admit().fail().wait()),
    ("stopped repairs", lambda: Scenario(repairs=0).fail_tests()),
    ("stopped repairs", lambda: Scenario(repairs=1).fail_tests().fail_review()),
    ("stopped attempts", lambda: Scenario(attempts=1).admit().go_silent()),
    ("stopped attempts", lambda: Scenario(attempts=2).admit().fail().wait().succeed().fail()),
    *(
        (f"stopped {failure}", lambda failure=failure: Scenario().admit().fail(failure))
        for failure in ("environment", "budget", "time", "memory", "processes", "disk", "output")
    ),
    ("stopped blocked", lambda: Scenario().admit().fail("blocked")),
    ("stopped publication", lambda: publishing().fail("publication")),
    ("stopped publication", lambda: publishing().withhold()),
    ("quarantined", lambda: Scenario().validate(**OUTSIDE)),
    ("quarantined", lambda: Scenario().admit().fail("unfit")),
    ("quarantined", lambda: publishing().fail("unfit")),
    ("published", lambda: publishing().exhaust().confirm()),
    ("published", lambda: publishing().doubt().confirm()),
]


@pytest.mark.parametrize(("outcome", "play"), ENDINGS)
def test_an_ending_has_its_reason_and_is_final(outcome, play):
    run = play()
    assert (run.outcome, run.orders, run.progress.wake_at) == (outcome, [], None)
    other = Scenario().propose().reach(Role.PUBLICATION).confirm().withhold().doubt()
    other.reject().revoke().exhaust().wait(after(days=9))
    assert all(run.ignores(event) for event in run.heard + other.heard)


@pytest.mark.parametrize(
    ("defect", "said"), [(Scenario.fail_tests, "`pytest` failed"), (Scenario.fail_review, "down")]
)
def test_a_defect_uses_a_repair_and_a_new_candidate_voids_the_evidence(defect, said):
    run = defect(Scenario())
    assert (run.standing.used.repairs, run.standing.used.attempts) == (1, 1)
    assert said in run.standing.detail
    run.produce(candidate("repaired"))
    assert (run.standing.validation, run.standing.review) == (None, None)
    assert run.reach(Role.PUBLICATION).standing.validation.commit == git_id("repaired")


@pytest.mark.parametrize("again", ["a", "b"])
def test_a_tree_is_never_judged_twice(again):
    run = Scenario(repairs=2).produce(candidate("a")).fail_tests()
    run.produce(candidate("b")).fail_review()
    run.produce(changed(candidate(again), commit=git_id("reworded")))
    assert run.outcome == "stopped repairs"


@pytest.mark.parametrize("fault", [Scenario.fail, Scenario.go_silent])
@pytest.mark.parametrize("role", [*WORKING, Role.PUBLICATION])
def test_a_fault_uses_an_attempt_and_repeats_the_order_after_a_pause(role, fault):
    run = Scenario().reach(role)
    first = run.progress.work
    assert fault(run).orders == []
    assert run.wait(run.now).orders == []
    assert run.wait().orders == [changed(first, attempt=2)]
    assert (run.standing.used.repairs, run.standing.used.attempts) == (0, 2)
    assert run.succeed().standing.detail == ""


@pytest.mark.parametrize("field", ["commit", "tree"])
@pytest.mark.parametrize("judge", [Scenario.validate, Scenario.review])
def test_evidence_for_another_commit_counts_as_a_fault(judge, field):
    run = judge(Scenario(attempts=1), **{field: git_id("other")})
    assert run.outcome == "stopped attempts"


def test_a_superseded_attempts_result_is_ignored():
    run = Scenario().admit()
    late = run.accepted(run.world.result(Role.IMPLEMENTATION))
    assert run.go_silent().ignores(late)
    assert run.wait().ignores(late)


def test_a_proposal_lapses_only_when_due_and_only_if_not_admitted():
    assert Scenario().propose().wait(after(hours=23)).outcome == "proposed"
    late = Scenario().admit().propose(lapses_at=after(minutes=1))
    assert late.wait(after(minutes=2)).outcome == "running"


def test_nothing_that_was_heard_counts_again():
    run = Scenario()
    script = ["propose", "admit", "fail", "wait", "fail_tests", "go_silent", "wait", "fail_review"]
    for action in [*script, "review"]:
        getattr(run, action)()
        assert all(run.ignores(event) for event in run.heard), action
    assert run.outcome == "publishing"


@pytest.mark.parametrize(
    ("reason", "play"),
    [
        ("revoked", lambda: publishing().revoke(publication_leased=True)),
        ("time", lambda: publishing().wait()),
        ("attempts", lambda: publishing(attempts=1).fail()),
        ("attempts", lambda: publishing(attempts=1).go_silent()),
        ("environment", lambda: publishing().go_silent().wait().fail("environment")),
        ("publication", lambda: publishing().go_silent().wait().fail("unfit")),
    ],
)
def test_a_stop_while_a_push_may_be_under_way_is_for_the_publisher_to_settle(reason, play):
    assert (play().outcome, play().orders) == ("uncertain", [Query()])
    assert play().confirm().outcome == "published"
    assert play().withhold().outcome == f"stopped {reason}"
    assert play().doubt().outcome == "uncertain"


def test_doubt_is_looked_into_ever_less_often_and_never_pushed_again():
    run, pauses = publishing(), []
    for _ in range(30):
        assert run.doubt().wait(run.now).orders == []
        pauses.append(run.progress.wake_at - run.now)
        assert run.wait().orders == [Query()]
    assert pauses == sorted(pauses)
    assert (pauses[0], pauses[-1]) == (timedelta(seconds=2), timedelta(hours=6))
    assert run.revoke(publication_leased=True).outcome == "uncertain"


@settings(deadline=None)
@given(st.lists(st.sampled_from(["succeed"] * 3 + ["fail", "go_silent", "wait", "doubt"])))
def test_whatever_happens_limits_hold_and_something_will_happen_next(actions):
    run = Scenario(turns=3).admit()
    for action in actions:
        if action == "wait" and run.progress.wake_at is None:
            continue
        if getattr(run, action)().standing.state.final:
            break
        assert run.standing.used.turns <= 3
        assert run.standing.used.attempts <= run.progress.outline.limits.attempts
        assert run.progress.wake_at or run.standing.state is State.UNCERTAIN


def test_on_a_forge_a_publisher_that_dies_in_doubt_is_replaced_while_attempts_last():
    run = on_a_forge(attempts=2).doubt()
    (again,) = run.go_silent().orders
    assert (run.outcome, again.role, again.attempt) == ("uncertain", Role.PUBLICATION, 2)
    assert run.progress.stopping is None
    assert run.go_silent().orders == []
    assert Scenario().reach(Role.PUBLICATION).doubt().go_silent().orders == []
    revoked = on_a_forge().revoke(publication_leased=True)
    assert revoked.go_silent().orders == []


def on_a_forge(**limits):
    forge = {"branch": "remit/a", "target": "main", "forge": {"kind": "gitea", "repository": 1}}
    return Scenario({"publish": forge}, **limits).reach(Role.PUBLICATION)


def test_a_dead_publishers_late_doubt_does_not_lose_the_next_attempt():
    run = on_a_forge().go_silent()
    assert [(each.role, each.attempt) for each in run.doubt().orders] == [(Role.PUBLICATION, 2)]
    assert run.doubt().orders == []
    assert Scenario().reach(Role.PUBLICATION).go_silent().doubt().orders == []


@pytest.mark.parametrize(
    ("reason", "end"),
    [
        ("attempts", Scenario.go_silent),
        ("attempts", Scenario.fail),
        ("publication", lambda run: run.fail("environment")),
        ("environment", lambda run: run.receive(Unsendable("It is too large."))),
    ],
)
def test_when_no_publisher_will_follow_the_remote_is_asked_at_once(reason, end):
    run = on_a_forge(attempts=1).doubt().doubt()
    assert (end(run).progress.wake_at, run.progress.stopping.reason) == (run.now, reason)
    assert run.wait().orders == [Query()]
    run.receive(PublicationWithheld(detail="Pat looked."))
    assert run.outcome == f"stopped {reason}"
    assert run.standing.detail == f"{run.progress.stopping.detail} Pat looked."
