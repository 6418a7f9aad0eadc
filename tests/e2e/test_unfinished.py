"""Work that was paid for is kept, however an attempt or a contract ends."""

import json

import pytest

from remit_contracts import messages
from support.provider import result, shell, think, working
from support.stack import FIX, outcome
from support.waiting import until

# Finishes only if it finds the first half.
IN_TWO_HALVES = f"""
if [ -e src/half ]; then {FIX}; exit; fi
echo first >> src/half
"""


def revised(stack, status, *options):
    done = stack.remit("revise", status.id, *options, "--json")
    contract = stack.client.contract(json.loads(done.stdout)["id"])
    stack.client.approve(contract)
    return stack.wait(contract), done.stderr


def asleep(stack, seconds):
    return until(lambda: stack.running_in("implementation", "sleep", str(seconds)))[0]


def test_after_the_time_limit_the_work_is_shown_and_a_revision_carries_on(stack, shop):
    status = stack.run(shop, f"{IN_TWO_HALVES} sleep 600", limits={"time": "5s"})
    assert outcome(status) == "stopped time"
    shown = stack.remit("diff", status.id)
    assert "+first" in shown.stdout
    assert "unfinished" in shown.stderr
    assert f"remit revise {status.id}" in stack.remit("status", status.id).stdout
    assert "[cut off: the time limit was reached" in stack.remit("logs", status.id).stdout
    assert len(stack.said(status, messages.ContractClosed)) == 1

    after, said = revised(stack, status, "--time", "5m")
    assert "from its unfinished work" in said
    assert (outcome(after), after.review.verdict) == ("published", "accept")
    assert shop.git("show", f"{after.branch}:src/half").split() == ["first"]


def test_after_a_crash_the_next_attempt_has_the_files_as_its_own_changes(stack, shop):
    script = f"git status --short; {IN_TWO_HALVES} exit 3"
    status = stack.run(shop, script)
    assert (outcome(status), status.used.attempts, status.unfinished) == ("published", 2, None)
    assert shop.git("show", f"{status.branch}:src/half").split() == ["first"]
    assert "?? src/half" in stack.remit("logs", status.id).stdout


def test_saved_files_are_held_to_the_scope_and_quarantined_work_is_not_carried_on(stack, shop):
    strays = f"{IN_TWO_HALVES} touch src/stray.txt; exit 3"
    status = stack.run(shop, strays, write=["src/p*", "src/h*"])
    assert (outcome(status), status.used.attempts) == ("quarantined", 2)
    done = stack.remit("revise", status.id, "--write", "src/", "--json")
    assert "quarantined work is never carried on" in done.stderr
    revision = stack.client.contract(json.loads(done.stdout)["id"])
    stack.client.reject(revision)
    assert revision.follows.start is None


def test_a_revision_leaves_behind_what_unfinished_work_had_outside_the_scope(stack, shop):
    script = f"{IN_TWO_HALVES} touch src/stray.txt; sleep 611"
    contract = stack.start(shop, script, write=["src/p*", "src/h*"])
    asleep(stack, 611)
    after, said = revised(stack, stack.client.revoke(contract))
    assert "not carried on: src/stray.txt" in said
    assert outcome(after) == "published"
    assert shop.git("diff", "--name-only", "main", after.branch).split() == [
        "src/half",
        "src/price",
    ]


@pytest.mark.slow
def test_work_that_ends_while_the_broker_is_away_is_kept(stack, shop):
    stack.configure(lease="3s")
    contract = stack.start(shop, f"{IN_TWO_HALVES} sleep 612; true")
    sleep = asleep(stack, 612)
    with stack.paused("broker"):
        sleep.kill()
        until(lambda: stack.said(contract, messages.WorkSaved))
    status = stack.wait(contract)
    assert (outcome(status), status.used.attempts) == ("published", 2)


def _three_steps(stack, backend):
    """The second step hangs the first time that it is taken."""
    script = working(
        [think(50), shell("echo one >> src/steps")],
        [think(50), shell("[ -e src/hung ] || { touch src/hung; sleep 613; }")],
        [think(50), shell(f"rm src/hung; echo three >> src/steps; {FIX}")],
        [result(summary="Done.", checks=[])],
    )
    return stack.agent(backend, script)


def _assert_no_step_was_repeated(shop, status, model):
    assert outcome(status) == "published", status.detail
    assert shop.git("show", f"{status.branch}:src/steps").split() == ["one", "three"]
    assert not model.met


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_killed_workers_successor_has_its_files_and_its_conversation(stack, shop, backend):
    stack.configure(checkpoint="1s", lease="4s")
    profile, model = _three_steps(stack, backend)
    contract = stack.start(shop, agents={"implementation": profile})
    asleep(stack, 613)
    until(
        lambda: "src/hung" in stack.run_command(["diff", contract.id], stack.env, None, "").stdout
    )
    stack.kill("implementation")
    _assert_no_step_was_repeated(shop, stack.wait(contract), model)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_revision_carries_on_the_conversation_that_was_cut_short(stack, shop, backend):
    profile, model = _three_steps(stack, backend)
    contract = stack.start(shop, agents={"implementation": profile})
    asleep(stack, 613)
    after, said = revised(stack, stack.client.revoke(contract))
    assert "carries on its conversation" in said
    _assert_no_step_was_repeated(shop, after, model)


@pytest.mark.parametrize("backend", ["codex", "claude"])
def test_a_blocked_author_carries_on_after_the_command_that_status_shows(stack, shop, backend):
    first, then = shell("echo one >> src/steps"), shell(f"echo Two. >> README.md; {FIX}")
    stuck = working(first, result(blocked={"reason": "It is stale.", "needs": ["README.md"]}))
    freed = working(first, then, result(summary="Done.", checks=[]))
    profile, _ = stack.agent(backend, lambda r: (freed if "- README.md" in str(r) else stuck)(r))
    status = stack.run(shop, agents={"implementation": profile})
    assert outcome(status) == "stopped blocked"
    shown = stack.remit("status", status.id).stdout
    assert "cannot go on: It is stale." in shown
    assert shown.endswith(f"Next: remit revise {status.id} --write README.md\n")

    after, _ = revised(stack, status, "--write", "README.md")
    assert outcome(after) == "published"
    # Without its conversation it would have taken the first step again.
    assert shop.git("show", f"{after.branch}:src/steps").split() == ["one"]
    assert "Two." in shop.git("show", f"{after.branch}:README.md")


def test_an_attempt_that_adds_nothing_claims_none_of_the_work_that_it_was_given(stack, shop):
    script = "[ -e src/half ] || echo first > src/half; exit 3"
    status = stack.run(shop, script, limits={"attempts": 2})
    first, second = stack.said(status, messages.WorkSaved)
    assert (outcome(status), second.remains) == ("stopped attempts", None)
    assert status.unfinished_files == first.remains
    assert "+first" in stack.remit("diff", status.id).stdout


def test_given_work_can_be_checked_out_after_a_quarantine(stack, shop, tmp_path):
    script = "[ -e src/half ] && exec mkfifo src/pipe; echo first > src/half; exit 3"
    status = stack.run(shop, script)
    assert (outcome(status), status.used.attempts) == ("quarantined", 2)
    stack.remit("checkout", status.id, tmp_path / "work")
    assert (tmp_path / "work/src/half").read_text() == "first\n"
