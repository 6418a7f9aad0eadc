"""Stand-ins for the workers. To add a role, put a function from its job to its result in `RESULTS`.

A job is a generator, and anything may happen wherever it yields. These workers are unkind: one that
has lost its lease carries on, so that only the broker stands in its way.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from remit_broker.rules import LeaseRefused
from remit_contracts import messages
from remit_contracts.messages import AgentOrder, AuthorOrder, Order
from remit_contracts.roles import JUDGES, ROLES, Role
from remit_contracts.state import Delay, Publication
from remit_contracts.work.candidate import Candidate, SavedFiles, Session, Step
from remit_contracts.work.evidence import (
    Check,
    CommandResult,
    Comparison,
    Names,
    ScannerRun,
    SecretFinding,
    Validation,
    Violation,
)
from remit_contracts.work.outputs import Diagnosis
from simulation.contracts import ENVELOPE
from simulation.promises import CANDIDATES_SETUP
from simulation.services import LEASE_SECONDS
from support.advice import CALL, SIGNAL, SPEC
from support.world import CLEAN, changed, digest, git_id

_FAILURES = ["crashed", "provider", "invalid_output"] * 4 + [
    "environment",
    "memory",
    "unfit",
    "blocked",
]
_OUTSIDE = (Violation(path="secrets", reason="outside"),)
_OLD_TEST = Names(count=1, first=["old"])
_ARTIFACT, _ELSEWHERE = digest("an artifact"), git_id("another commit")


@dataclass
class Job:
    world: object
    order: Order
    lease: messages.LeaseGranted
    has_saved: bool = False

    def result(self, kind, **fields):
        turns = self.world.random.randint(1, self.order.turns) if self.is_agent else 0
        return kind(order=self.lease.order, generation=self.lease.generation, turns=turns, **fields)

    @property
    def is_agent(self):
        return isinstance(self.order, AgentOrder)

    def pause(self):
        """How long the worker stands still. Sometimes that is longer than its lease."""
        return LEASE_SECONDS * self.world.random.uniform(0.8, 2) if self.world.fault(0.02) else 0


class Workers:
    def __init__(self, world):
        self._world, self.serial, self.publisher = world, count(), Publisher(world)

    def take(self, order):
        world, holder = self._world, f"h{next(self.serial)}"
        with suppress(LeaseRefused):
            lease = world.broker.acquire(order, holder)
            if world.fault(0.05):  # The reply was lost.
                lease = world.broker.acquire(order, holder)
            world.start(self._run(Job(world, order, lease)))

    def _run(self, job):
        world = self._world
        work = self.publisher.publish(job) if job.order.role is Role.PUBLICATION else _work(job)
        try:
            for pause in work:
                if world.fault(0.02):
                    return world.note(job.order.order, "is killed")
                yield pause
        except LeaseRefused as refused:
            world.note(job.order.order, "is refused:", refused.refusal)


def _work(job):
    world, failure = job.world, None
    if job.is_agent:
        for _ in range(world.random.randint(1, 3)):
            failure = failure or (yield from _see_a_call_through(job))
        world.relay.give_back(job.lease)
    if isinstance(job.order, AuthorOrder) and world.chance(0.5):
        _save(job, interim=True)
    if world.chance(0.3):
        with suppress(LeaseRefused):
            world.broker.renew(job.lease)
    if failure is None and world.fault(0.03):
        failure = world.random.choice(_FAILURES)
    result = _failed(job, failure) if failure else RESULTS[job.order.role](job)
    yield job.pause()
    if failure:
        _save(job)
    try:
        world.broker.submit(job.lease, result)
    except LeaseRefused:
        if not failure:
            _save(job)
        raise
    if not failure:
        world.auditor.finished(job.order)


def _save(job, interim=False):
    world, order, version = job.world, job.order, next(job.world.workers.serial) + 1
    files = SavedFiles(commit=f"{version:040x}", bundle=_ARTIFACT)
    if not (interim or job.has_saved) and world.fault(0.2):
        files = None  # The disk is full, or it added nothing to what it was given.
    job.has_saved = True
    place = {"order": order.order, "attempt": order.attempt, "version": version}
    world.auditor.saved(order, version, files)
    world.send(
        world.controller.receive, messages.WorkSaved(**place, interim=interim, remains=files)
    )


def _failed(job, failure):
    return job.result(messages.WorkFailed, failure=failure, detail=f"It failed: {failure}.")


# The relay


def _see_a_call_through(job):
    """Try until there is an answer. Returns how the job fails, if it does."""
    world, place = job.world, {"order": job.order.order, "attempt": job.order.attempt}
    for version in count(1, 2):
        ended = yield from world.relay.call(job)
        if ended != "again":
            return ended
        delay = Delay(cause="Not now.", until=world.now)
        world.send(
            world.controller.receive, messages.CallDelayed(**place, version=version, delay=delay)
        )
        yield world.random.choice([0.5, 3])
        with suppress(LeaseRefused):
            world.broker.renew(job.lease)
        world.send(world.controller.receive, messages.CallDelayed(**place, version=version + 1))


# What each role returns


def _prepare(job):
    return job.result(messages.EnvironmentPrepared, environment=_ARTIFACT, reused=False)


def _commit(job):
    world, task, last = job.world, job.order.task, job.order.candidate
    commit = tree = f"{next(world.workers.serial):040x}"
    if world.fault(0.03):  # Nothing was changed.
        tree = last.tree if last else world.contract.source.tree
    below = last.below(task) if last and not world.fault(0.01) else ()
    steps = (*below, Step(task=task, commit=commit, tree=tree))
    made = Candidate(commit=commit, tree=tree, steps=steps, bundle=_ARTIFACT, diff=_ARTIFACT)
    strays = world.fault(0.02)
    # Half of the time it is left to the validator to notice.
    noticed = strays and world.chance(0.5)
    if strays:
        world.auditor.strayed(commit, noticed)
    if tree == commit and world.chance(0.05):
        world.auditor.leaked(tree)
    return {"candidate": made, "violations": _OUTSIDE if noticed else ()}


def _session(job):
    return Session(agent="codex", artifact=digest(job.order.task))


def _write(job):
    return job.result(messages.CandidateProduced, session=_session(job), **_commit(job))


def _add_tests(job):
    return job.result(messages.TestsAdded, **_commit(job))


def _debug(job):
    exit_code, limit = job.world.random.choice([(1, None), (0, None), (127, None), (137, "time")])
    diagnosis = Diagnosis(reproduction="test", cause=job.order.order, correction="Mend it.")
    if exit_code == 1:
        job.world.auditor.reproduced(diagnosis)
    tried = CommandResult(exit_code=exit_code, limit=limit, output=_ARTIFACT)
    found = {"diagnosis": diagnosis, "reproduction": tried}
    return job.result(messages.FaultDiagnosed, session=_session(job), **found)


def _comparison(**found):
    none = dict.fromkeys(
        ("failed", "dropped", "dropped_with_leave", "new", "new_failing_on_base"), Names()
    )
    return Comparison(passed=1, already_failing=_OLD_TEST, report=_ARTIFACT, **none | found)


def _leak_in(world, candidate):
    task = world.random.choice(candidate.steps).task
    by_qa = bool(world.contract.task(task).qa_write and world.contract.agents.qa)
    leak = SecretFinding(rule="key", path="a", line=1, task=task, by_qa=by_qa)
    return changed(CLEAN, found=[leak])


def _validate(job):
    world, candidate, tests = job.world, job.order.candidate, job.order.tests
    found = {"commit": candidate.commit, "tree": candidate.tree, "outcome": "passed"}
    exit_code, excused = 0, False
    forgets_to_scan = world.fault(0.4 if world.auditor.leaks(candidate) else 0.01)
    found["secrets"] = None if forgets_to_scan else CLEAN
    if world.contract.environment.setup and world.chance(0.5):
        found["environment"] = CANDIDATES_SETUP
    if world.auditor.strays(candidate):
        found |= {"outcome": "out_of_scope", "violations": _OUTSIDE}
    elif found["secrets"] and world.auditor.leaks(candidate):
        tests = ()
        found |= {"outcome": "failed", "secrets": _leak_in(world, candidate)}
    elif world.chance(0.2):
        exit_code = 1
        found |= {"outcome": "failed", "responsible": world.random.choice(candidate.steps).task}
        if world.chance(0.3):  # The base fails the same test.
            found["tests"] = _comparison(failed=_OLD_TEST)
    elif world.contract.known_failures and world.chance(0.5):
        exit_code, excused, found["tests"] = 1, True, _comparison(known=_OLD_TEST)
    elif world.fault(0.02):
        found["commit"] = _ELSEWHERE
    elif world.fault(0.02):
        tests = tests[:-1]
    checks = [
        Check(command=test, exit_code=exit_code, excused=excused, milliseconds=1) for test in tests
    ]
    if found["outcome"] == "passed":
        world.auditor.passed(found["commit"], tests)
    return job.result(messages.ValidationFinished, validation=Validation(**found, checks=checks))


def _judge(job):
    spec, kind = ROLES[job.order.role], messages.JUDGEMENTS[job.order.role]
    field, verdict = spec.verdict_field, spec.output
    world, candidate = job.world, job.order.candidate
    commit = _ELSEWHERE if world.fault(0.02) else candidate.commit
    checks = tuple(check.command for check in job.order.validation.checks)
    due = world.contract.scanners if job.order.role is Role.SECURITY else ()
    ended = CommandResult(exit_code=127 if world.fault(0.05) else 1, output=_ARTIFACT)
    scanners = [ScannerRun(name=name, result=ended) for name in due if not world.fault(0.05)]
    if scanners and len(scanners) == len(due) and ended.exit_code == 1:
        world.auditor.scanned(commit)
    if world.chance(0.15):
        task = world.random.choice([None, "no such task", *(s.task for s in candidate.steps)])
        said = verdict(verdict="reject", findings=["It is wrong."], task=task)
    else:
        said = verdict(verdict="accept")
        world.auditor.accepted(job.order.role, commit)
    found = {field: said, "checks": checks, "scanners": scanners}
    return job.result(kind, commit=commit, tree=candidate.tree, **found)


def _listen(job):
    if len(job.order.batches) < job.world.contract.feedback.batches:
        return job.result(messages.BatchRead, themes=_ARTIFACT)
    return job.result(messages.SignalFound, signal=SIGNAL, cited=_ARTIFACT)


def _decide(job):
    return job.result(messages.CallMade, call=changed(CALL, ship_it=job.world.chance(0.7)))


RESULTS = {
    Role.GTM: _listen,
    Role.CEO: _decide,
    Role.PM: lambda job: job.result(messages.FeatureSpecified, spec=SPEC),
    Role.PREPARATION: _prepare,
    Role.BASELINE: lambda job: job.result(messages.BaselineFinished),
    Role.IMPLEMENTATION: _write,
    Role.QA: _add_tests,
    Role.VALIDATION: _validate,
    Role.DEBUGGING: _debug,
    Role.REMEDIATION: _write,
    **dict.fromkeys(JUDGES, _judge),
}


class Publisher:
    """One intent for each contract, a push that may land late or never, and a read-back."""

    def __init__(self, world):
        self._world, self._claimed, self._settled, self._landed = world, False, False, None

    def publish(self, job):
        world = self._world
        candidate = world.controller.progress.standing.candidate
        if world.chance(0.1):  # The most awkward moment for one.
            world.revoke(after=world.random.random())
        if self._claimed:
            return self._read_back()
        if world.fault(0.1):
            failure = world.random.choice(["unreachable", "publication", "unfit"])
            return world.broker.submit(job.lease, _failed(job, failure))
        world.broker.renew(job.lease)
        yield job.pause()
        if self._claimed:
            return None
        self._claimed = world.auditor.intended = True
        yield job.pause()
        if world.fault(0.05):
            return self._say(messages.PublicationWithheld(detail="The remote refused it."))
        world.start(self._land(candidate), after=30 if world.fault(0.1) else 0)
        yield 1
        self._read_back()
        if world.fault(0.05):
            world.broker.submit(job.lease, _failed(job, "crashed"))
        return None

    def query(self, _):
        if self._claimed:
            self._read_back()
        else:
            self._claimed = True
            self._say(messages.PublicationWithheld(detail="No push was started."))

    def _land(self, candidate):
        yield
        self._world.auditor.pushed(candidate)
        self._landed = candidate

    def _read_back(self):
        if (landed := self._landed) is None:
            return self._say(messages.PublicationDoubted(detail="The branch is not there."))
        found = {"commit": landed.commit, "tree": landed.tree, "parent": _ELSEWHERE}
        if self._world.seed % 2:
            found |= {"pull_request": 7, "outcome": "open"}
        publication = Publication(repository="shop", branch="remit/it", **found)
        if publication.outcome and not self._settled:
            self._world.start(self._follow())
        return self._say(messages.PublicationConfirmed(intent=ENVELOPE, publication=publication))

    def _follow(self):
        """People close the pull request, reopen it and merge it."""
        world, outcome, version = self._world, "open", 0
        world.auditor.observed(outcome)
        while outcome != "merged" and world.chance(0.7):
            yield world.random.choice([0, 0, 5])
            outcome = "open" if outcome == "closed" else world.random.choice(["closed", "merged"])
            version += 1
            world.auditor.observed(outcome)
            seen = {"repository": "shop", "number": 7, "version": version, "outcome": outcome}
            world.send(world.controller.receive, messages.PullRequestObserved(**seen))

    def _say(self, outcome):
        if not self._settled:
            self._settled = not isinstance(outcome, messages.PublicationDoubted)
            self._world.send(self._world.controller.receive, outcome)
