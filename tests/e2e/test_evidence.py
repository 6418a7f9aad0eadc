"""Exit 0 is not enough, a failure leaves its evidence, and each limit has its own name."""

import json
import subprocess

from remit_contracts import messages
from remit_stack.local.members import is_alive
from support.junit_project import junit_project
from support.made_up import SHELL_TOKEN, TOKEN
from support.stack import FIX, outcome
from support.waiting import until

ONCE = {"repairs": 0}


def test_a_test_may_go_only_if_the_contract_allows_it_and_the_record_says_so(stack, tmp_path):
    project, terms = junit_project(tmp_path)
    status = stack.run(project, "sed -i /rounds/d tests/names", **terms)
    assert (outcome(status), project.published) == ("stopped repairs", [])
    assert "missing or skipped: rounds" in status.detail

    status = stack.run(project, "sed -i /rounds/d tests/names", may_drop_tests=["rou*"], **terms)
    assert outcome(status) == "published"
    record = stack.client.record(status.id).decode()
    verified = json.loads(stack.remit("verify", "-", "--json", stdin=record).stdout)
    assert verified["validation"]["tests"]["dropped_with_leave"]["first"] == ["rounds"]


def test_a_secret_stops_the_push_until_a_person_signs_that_it_is_made_up(stack, shop):
    status = stack.run(shop, f"{FIX}; echo {SHELL_TOKEN} | tee src/key", limits=ONCE)
    assert (outcome(status), shop.published) == ("stopped repairs", [])
    shown = "".join(stack.remit(command, status.id).stdout for command in ("status", "logs"))
    assert f"remit revise {status.id} --secret-fixture src/key" in shown
    assert TOKEN not in shown

    revised = stack.remit("revise", status.id, "--secret-fixture", "src/key")
    assert "May hold keys" in revised.stderr
    stack.client.approve(contract := stack.client.contract(revised.stdout.strip()))
    assert contract.follows.as_is
    assert outcome(stack.wait(contract)) == "published"
    record = stack.client.record(contract.id).decode()
    verified = json.loads(stack.remit("verify", "-", "--json", stdin=record).stdout)
    assert [each["path"] for each in verified["validation"]["secrets"]["allowed"]] == ["src/key"]


def test_two_branches_are_both_kept_and_named(stack, shop, tmp_path):
    edit = "git checkout -b try$N; echo $N > src/price; git commit -am Try$N; git checkout work"
    status = stack.run(shop, f"for N in 2 3; do {edit}; done")
    assert outcome(status) == "stopped no_change"
    stack.remit("checkout", status.id, tmp_path / "work")
    for number in (2, 3):
        commit = git_in(tmp_path / "work", "rev-parse", f":/Try{number}")
        assert f"{commit[:12]} from the branch try{number}" in status.detail


def test_commits_on_other_branches_add_to_the_given_work(stack, shop, tmp_path):
    edit = "git checkout -b try$N; echo $N > src/price; git commit -am Try$N; git checkout work"
    script = f"[ -e src/half ] && for N in 2 3; do {edit}; done; echo first > src/half; exit 3"
    status = stack.run(shop, script, limits={"attempts": 2})
    stack.remit("checkout", status.id, tmp_path / "work")
    assert {"Try2", "Try3"} <= set(git_in(tmp_path / "work", "log", "--all", "--format=%s").split())


def test_a_limit_stops_a_contract_under_its_own_name(stack, shop):
    assert outcome(stack.run(shop, "yes", limits={"output": "1MiB"})) == "stopped output"


def test_a_child_that_ignores_sigterm_does_not_outlive_a_killed_worker(stack, shop):
    stack.start(shop, "trap '' TERM; setsid sleep 604 & sleep 99", limits={"attempts": 1})
    (stubborn,) = until(lambda: stack.running_in("implementation", "sleep", "604"))
    stack.kill("implementation")
    until(lambda: not is_alive(stubborn))


def git_in(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True)


def test_work_that_was_cut_off_can_be_checked_out_until_it_is_collected(stack, shop, tmp_path):
    contract = stack.start(shop, "echo half > src/price; echo so far; sleep 605")
    until(lambda: stack.running_in("implementation", "sleep", "605"))
    stack.client.revoke(contract)

    folder = tmp_path / "work"
    stack.remit("checkout", contract.id, folder)
    assert (folder / "src/price").read_text() == "half\n"
    assert git_in(folder, "status", "--short").split() == ["M", "src/price"]
    assert "so far" in stack.remit("logs", contract.id).stdout
    assert "not empty" in stack.remit("checkout", contract.id, folder, code=2).stderr

    assert stack.json("gc", "--older-than", "1d")["artifacts"] == 0
    assert stack.json("gc")["artifacts"] > 0
    assert "collected" in stack.remit("checkout", contract.id, tmp_path / "again", code=2).stderr
    stack.remit("verify", "-", stdin=stack.client.record(contract.id).decode())


def test_quarantined_work_survives_collection(stack, shop, tmp_path):
    status = stack.run(shop, f"{FIX}; echo x > src/extra", write=["src/p*"])
    stack.remit("gc")
    stack.remit("checkout", status.id, tmp_path / "work")
    assert git_in(tmp_path / "work", "diff", "--name-only", status.base).split() == [
        "src/extra",
        "src/price",
    ]


def test_a_failed_test_keeps_its_trimmed_output_and_what_it_wrote(stack, shop, tmp_path):
    noisy = "seq 500000; echo why > crash.txt; echo the end; false"
    status = stack.run(shop, tests=[noisy], limits=ONCE)
    log = stack.client.artifact(status.validation.log)
    assert len(log) < 300_000
    assert log.rstrip().endswith(b"the end")
    until(lambda: stack.said(status, messages.WorkSaved))
    stack.remit("checkout", status.id, tmp_path / "work")
    assert (tmp_path / "work/crash.txt").read_text() == "why\n"


def test_the_bases_tests_run_beside_the_author_and_are_cut_off_with_it(stack, shop):
    contract = stack.start(shop, "sleep 601", tests=["sleep 602"])
    until(lambda: stack.running_in("implementation", "sleep", "601"))
    (on_base,) = until(lambda: stack.running_in("validator", "sleep", "602"))
    stack.client.revoke(contract)
    until(lambda: not is_alive(on_base))


def test_validation_waits_for_the_bases_run_and_does_not_repeat_it(stack, shop):
    slow_on_base = f"sh tests/check.sh || {{ sleep 603; exit 1; }} # {shop.path}"
    contract = stack.start(shop, tests=[slow_on_base])
    (on_base,) = until(lambda: stack.running_in("validator", "sleep", "603"))
    until(lambda: stack.said(contract, messages.ValidationOrdered))
    on_base.kill()
    status = stack.wait(contract)
    assert (outcome(status), status.validation.failing_on_base) == ("published", (slow_on_base,))

    again = stack.start(shop, tests=[slow_on_base])
    assert outcome(stack.wait(again)) == "published"
    assert "baseline" not in {lease.role for lease in stack.said(again, messages.LeaseGranted)}
