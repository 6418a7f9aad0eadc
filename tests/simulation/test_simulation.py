import re
from dataclasses import replace

import pytest

from remit_broker import rules as leasing
from remit_broker.rules import Authority
from remit_contracts.messages import Defect, Judgement
from remit_contracts.roles import Role
from remit_contracts.state import ContractState, State, StopReason
from remit_contracts.work.evidence import CommandResult
from remit_controller import lifecycle, unfinished
from remit_controller import transitions as moves
from remit_controller.phases import faults, publishing, working
from remit_ledger import allowances
from remit_ledger import rules as books
from simulation.promises import Broken
from simulation.schedule import Schedule
from support.world import CLEAN, changed

QUICK_BATCH = range(1000)


def test_every_promise_is_kept_and_every_transition_is_tried():
    transitions, reasons = set(), set()
    for seed in QUICK_BATCH:
        schedule = Schedule(seed).run()
        transitions |= schedule.auditor.transitions
        reasons.add(schedule.controller.progress.standing.stop_reason)
    table = {(state, to) for (state, _), rule in lifecycle.RULES.items() for to in rule.leads_to}
    assert table <= transitions
    # The lifecycle treats these as it does `memory`.
    assert set(StopReason) - reasons == {"processes", "disk", "output"}


def test_a_seed_replays_step_for_step():
    def trace(seed):
        lines = []
        Schedule(seed, trace=lambda *line: lines.append(line)).run()
        return lines

    assert trace(1) == trace(1) != trace(2)


def always(answer):
    return lambda _: lambda *_: answer


def ignoring_revocation(rule):
    return lambda _, *rest: rule(Authority.OPEN, *rest)


def ignoring_the_generation(check):
    def broken(authority, lease, _, *rest):
        return check(authority, lease, lease.generation, *rest)

    return broken


def leasing_twice(grant):
    return lambda authority, _, *rest: grant(authority, None, *rest)


def keeping_nothing(budget):
    return lambda contract, *_: budget(contract, Role.REVIEW)


def keeping_evidence(adopt):
    return lambda was, made: adopt(was, made).but(validation=was.standing.validation)


def repairing_instead(_):
    defect = Defect(found_by=Role.REVIEW, summary="Stay in scope.")
    return lambda progress, _: moves.repair(progress, None, defect, Role.REMEDIATION)


def taking_any_scan(passes):
    return lambda validation, tests: passes(changed(validation, secrets=CLEAN), tests)


def charging_repeats(ended):
    def broken(hold, ending):
        return replace(hold, usd=2 * hold.usd) if hold.state == "settled" else ended(hold, ending)

    return broken


def never_closing(book):
    return lambda ledger, report: book(ledger, report.model_copy(update={"closed": ()}))


def ignoring_limits(rooms):
    return lambda *given: [replace(room, usd=room.usd + 100) for room in rooms(*given)]


def trusting_for_a_minute(ruling):
    def broken(*asked):
        said = ruling(*asked)
        return said if said.refusal else said.model_copy(update={"seconds": 60})

    return broken


def ending_unaware_of_the_publisher(ending):
    return lambda *given: ending(*given).model_copy(update={"publication_leased": False})


def at_any_stage(_):
    return property(lambda standing: standing.state is State.RUNNING)


def without(state, name):
    return lambda rules: {k: v for k, v in rules.items() if (k[0], k[1].__name__) != (state, name)}


BUGS = [
    (leasing, "_require_authority", ignoring_revocation, "authorized after a revocation"),
    (leasing, "check", ignoring_the_generation, "a stale worker was authorized"),
    (leasing, "grant", leasing_twice, "two workers hold one attempt"),
    (leasing, "budget", keeping_nothing, "took more than its share"),
    (leasing, "ending", ending_unaware_of_the_publisher, "a push landed, and the contract denies"),
    (leasing, "ruling", trusting_for_a_minute, "a call went out after"),
    (books, "ended", charging_repeats, "charged twice"),
    (allowances, "book", never_closing, "an allowance was never given back"),
    (allowances, "rooms", ignoring_limits, "took more than its share"),
    (working, "_adopt", keeping_evidence, "evidence outlived its commit"),
    (working, "_quarantine", repairing_instead, "a stray change was worked on"),
    (ContractState, "takes_notes", at_any_stage, "was not shown every note"),
    (Judgement, "is_about", always(True), "did not accept the commit"),
    (working, "_passes", always(True), "did not pass every test|had passed its tests|secret"),
    (working, "_passes", taking_any_scan, "a change with a secret went on"),
    (CommandResult, "failed", lambda _: True, "its reproduction did not fail"),
    (Judgement, "was_given", always(True), "judged without the scanners"),
    (faults, "halt", lambda _: moves.stop, "may not lead to stopped|a push landed"),
    (publishing, "_give_up", lambda _: lambda progress, *_: (progress, []), "waits for nothing"),
    (unfinished, "_kept", lambda _: lambda progress, *_: progress, "work that was saved is lost"),
    (lifecycle, "RULES", without(State.RUNNING, "LeaseLapsed"), "waits for nothing"),
]


@pytest.mark.parametrize(("module", "name", "bug", "caught"), BUGS, ids=[bug[1] for bug in BUGS])
def test_a_broken_rule_is_caught_and_replays_from_its_seed(monkeypatch, module, name, bug, caught):
    monkeypatch.setattr(module, name, bug(getattr(module, name)))
    for seed in QUICK_BATCH:
        if failure := failure_of(seed):
            break
    assert re.match(f"seed {seed}: .*({caught})", failure)
    assert failure_of(seed) == failure


def failure_of(seed):
    try:
        Schedule(seed).run()
    except Broken as broken:
        return str(broken)
    return ""
