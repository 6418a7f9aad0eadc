"""The design's promises, checked against the auditor's own account of what really happened."""

from remit_contracts.messages import AgentOrder, AuthorOrder, ImplementationOrdered, JudgeOrder
from remit_contracts.roles import JUDGES, SESSION_ROLES, Role
from remit_contracts.state import State, StopReason
from simulation.services import LEASE_SECONDS
from support.world import digest

CANDIDATES_SETUP = digest("what a candidate's own setup left")
_ACCEPTED = {State.PUBLISHING, State.UNCERTAIN, State.PUBLISHED}


class Broken(Exception):
    """A promise was not kept."""


def require(holds, otherwise):
    if not holds:
        raise Broken(otherwise)


class Auditor:
    def __init__(self, world):
        self._world, self._contract = world, world.contract
        self.approved = self.revoked = self.revocation_returned = self.intended = False
        self.transitions, self._gave_up = set(), False
        self._deadline = None
        self._holders, self._over = {}, set()
        self._ordered, self._turns = set(), 0
        self._notes, self._shown = (), {}
        self._strays, self._caught, self._leaky = set(), set(), set()
        self._passed, self._accepted, self._judged = {}, set(), {}
        self._reproduced, self._scanned = {None}, set()
        self._pushed = self._outcome = None
        self._saves, self._finished, self._last_order = {}, {}, None
        self._usd = self._tokens = 0
        self._unreported, self._audited = [], None

    # Authority

    def leased(self, order, holder):
        require(self.approved, "Approved: work began with no approval")
        first = self._holders.setdefault((order.order, order.attempt), holder)
        require(first == holder, "Durable: two workers hold one attempt")
        self._require_authority()

    def authorized(self, lease):
        self._require_authority()
        stale = (lease.order, lease.attempt) in self._over
        require(not stale, "Revocable: a stale worker was authorized")

    def countersigned(self, lease):
        self._over.add((lease.order, lease.attempt))

    def lapsed(self, order, attempt):
        self._over.add((order, attempt))

    def _require_authority(self):
        require(not self.revoked, "Revocable: work was authorized after a revocation")
        ends = min(self._deadline, self._world.approved.approval.expires_at)
        require(self._world.now < ends, "Revocable: work was authorized after its time")

    # Money

    def reserved(self, role):
        spend, limits = self._world.ledger.books.spend, self._contract.limits
        review, security = self._contract.kept_for_review, self._contract.kept_for_security
        kept = {Role.REVIEW: [], Role.SECURITY: [review]}.get(role, [review, security])
        kept = kept if self._contract.kind == "change" else []
        usd = spend.settled_usd + spend.held_usd + sum(each.usd for each in kept)
        tokens = spend.settled_tokens + spend.held_tokens + sum(each.tokens for each in kept)
        enough = usd <= limits.usd and tokens <= limits.tokens
        require(enough, f"Paid for: {role} took more than its share")

    def forwarded(self, call, usd, tokens):
        hold, drawn = self._world.ledger.books.holds.get(call), self._world.relay.tables.calls
        held = hold.state == "held" if hold else call in drawn
        require(held, "Paid for: a call was forwarded with no hold")
        require(not self.revocation_returned, "Revocable: a call went out after revoke returned")
        ends = min(self._deadline, self._world.approved.approval.expires_at)
        require(self._world.now < ends, "Revocable: a call went out after its time")
        self._usd, self._tokens, self._audited = self._usd + usd, self._tokens + tokens, None

    def unreported(self, call):
        self._unreported.append(call)

    def _audit_the_books(self):
        ledger, limits = self._world.ledger, self._contract.limits
        spend = self._audited = ledger.books.spend
        for settled, held, billed, limit in (
            (spend.settled_usd, spend.held_usd, self._usd, limits.usd),
            (spend.settled_tokens, spend.held_tokens, self._tokens, limits.tokens),
        ):
            require(settled <= billed, "Durable: a call was charged twice")
            require(billed <= settled + held, "Paid for: a cost is out of sight")
            require(settled + held <= limit, "Paid for: the budget is overdrawn")
        holds = ledger.books.holds
        for call in self._unreported:
            known = call not in holds or holds[call].state in {"held", "reconciled"}
            require(known, "Paid for: unknown usage was let go")

    # Evidence

    def strayed(self, commit, noticed):
        self._strays.add(commit)
        if noticed:
            self._caught.add(commit)

    def strays(self, candidate):
        return any(step.commit in self._strays for step in candidate.steps)

    def leaked(self, tree):
        self._leaky.add(tree)

    def leaks(self, candidate):
        return candidate.tree in self._leaky

    def reproduced(self, diagnosis):
        self._reproduced.add(diagnosis)

    def scanned(self, commit):
        self._scanned.add(commit)

    def passed(self, commit, tests):
        self._passed.setdefault(commit, set()).update(tests)

    def accepted(self, role, commit):
        self._accepted.add((role, commit))

    def pushed(self, candidate):
        require(self._pushed is None, "Once: there were two pushes")
        self._require_accepted(candidate)
        self._pushed = candidate.commit

    def observed(self, outcome):
        self._outcome = outcome

    def _require_tested(self, candidate):
        require(not self.strays(candidate), "In scope: a change outside its paths went on")
        require(not self.leaks(candidate), "Sealed: a change with a secret went on")
        tasks = {step.task for step in candidate.steps}
        require(tasks == {task.id for task in self._contract.plan}, "Exact: a task is missing")
        passed = self._passed.get(candidate.commit, set())
        require(passed >= set(self._contract.suite), "Exact: the commit did not pass every test")

    def _require_accepted(self, candidate):
        self._require_tested(candidate)
        for judge in JUDGES:
            wanted = getattr(self._contract.agents, judge)
            accepted = (judge, candidate.commit) in self._accepted
            require(accepted or not wanted, f"Exact: {judge} did not accept the commit")
            informed = self._shown.get(judge) == self._notes
            require(informed or not wanted, f"Independent: {judge} was not shown every note")
        scanned = candidate.commit in self._scanned or not self._contract.scanners
        require(scanned, "Exact: security judged without the scanners")

    # Notes

    def answered(self, answer, before, after):
        self._notes += (answer.note,) if answer.note else ()
        only_told = after == before.but(notes=self._notes)
        require(only_told, "Approved: a note changed more than the list of notes")

    def _require_notes(self, order):
        if isinstance(order, AuthorOrder | JudgeOrder):
            require(order.notes == self._notes, "Durable: a note was lost, or given twice")
            self._shown[order.role] = order.notes

    # Unfinished work

    def saved(self, order, version, files):
        if files:
            self._saves.setdefault(order.order, {})[order.attempt, version] = files

    def finished(self, order):
        self._finished[order.order] = order.attempt

    def _require_own_work(self, order):
        if unfinished := getattr(order, "unfinished", None):
            own = unfinished.files in self._saves.get(order.order, {}).values()
            require(own, f"Independent: {order.order} was given another's unfinished work")

    def _require_nothing_wasted(self, standing):
        order = self._last_order
        if standing.state is State.QUARANTINED:
            require(standing.work_to_carry_on is None, "In scope: quarantined work may go on")
        elif standing.state is State.STOPPED and isinstance(order, AuthorOrder):
            saves = self._saves.get(order.order)
            if saves and max(saves)[0] > self._finished.get(order.order, 0):
                kept = standing.unfinished_files == saves[max(saves)]
                require(kept, "Not wasted: the last work that was saved is lost")

    # The controller

    def queried(self, stopping):
        self._gave_up = self._gave_up or bool(stopping)

    def ordered(self, order):
        require(not self._gave_up, "Durable: work was ordered after the publisher was told of none")
        require(self.approved, "Approved: work was ordered with no approval")
        require((order.order, order.attempt) not in self._ordered, "Durable: an order was repeated")
        self._ordered.add((order.order, order.attempt))
        self._deadline = self._deadline or order.deadline
        self._turns += isinstance(order, AgentOrder)
        if order.role is not Role.BASELINE:  # No contract waits for it.
            self._last_order = order
        self._require_own_work(order)
        self._require_notes(order)
        if isinstance(order, JudgeOrder):
            own_setup = order.environment == CANDIDATES_SETUP
            require(not own_setup, "Independent: a judge works in what the candidate's setup left")
        if defect := getattr(order, "defect", None):
            confirmed = defect.diagnosis in self._reproduced
            require(confirmed, "Exact: a diagnosis counted, and its reproduction did not fail")
        if session := getattr(order, "session", None):
            own = order.role in SESSION_ROLES and session.artifact == digest(order.task)
            require(own, f"Independent: {order.role} was given another's session")
        if candidate := getattr(order, "candidate", None):
            # One that its own worker missed goes as far as the validator.
            unchecked = order.role in {Role.QA, Role.VALIDATION}
            unknown = unchecked and candidate.commit not in self._caught
            require(unknown or not self.strays(candidate), "In scope: a stray change was worked on")
        if isinstance(order, JudgeOrder):
            self._require_tested(candidate)
            first = self._judged.setdefault((order.role, candidate.tree), order.order)
            require(first == order.order, "Independent: one tree was judged twice")
        if isinstance(order, ImplementationOrdered):
            self._require_dependencies(order.task, candidate)

    def _require_dependencies(self, task, candidate):
        tested = set()
        for step in candidate.steps if candidate else ():
            tested |= self._passed.get(step.commit, set())
        made = {step.task for step in candidate.steps} if candidate else set()
        for earlier in map(self._contract.task, self._contract.task(task).after):
            done = earlier.id in made and tested >= set(earlier.tests)
            require(done, f"Exact: {task} began before {earlier.id} had passed its tests")

    def moved(self, before, after):
        saved = {"unfinished": after.unfinished, "saving": after.saving}
        if (was := before.publication) and was.outcome != "merged":
            saved["publication"] = was.model_copy(update={"outcome": after.publication.outcome})
        still = not before.state.final or before.model_copy(update=saved) == after
        require(still, "Revocable: a contract moved after it had ended")
        self.transitions.add((before.state, after.state))
        candidate, used, limits = after.candidate, after.used, self._contract.limits
        if candidate != before.candidate:
            void = not (after.validation or after.verdicts)
            require(void, "Exact: evidence outlived its commit")
        within = (
            self._turns <= used.turns <= limits.turns
            and used.repairs <= limits.repairs
            and used.attempts <= limits.attempts
        )
        require(within, "Approved: a limit was passed")
        if after.state in _ACCEPTED:
            self._require_accepted(candidate)
        if after.stop_reason is StopReason.REVOKED:
            require(self.revoked, "Durable: it stopped as revoked, and was not")

    # The schedule

    def after_a_step(self):
        if self._world.ledger.books.spend is not self._audited:
            self._audit_the_books()
        standing = self._world.controller.progress.standing
        if standing.state is State.PUBLISHED:
            exact = self._pushed == standing.publication.commit == standing.candidate.commit
            require(exact, "Once: what is said to be published was not pushed")
        elif self._pushed:
            require(not standing.state.final, "Once: a push landed, and the contract denies it")

    def when_idle(self):
        """Nothing is under way. A running contract must not be left to sit out its time."""
        progress = self._world.controller.progress
        standing, may_write = progress.standing, not (progress.stopping or self.revoked)
        at_work = standing.state in {State.RUNNING, State.PUBLISHING} and not standing.retry_at
        retries = standing.state is State.UNCERTAIN and progress.outline.on_forge and may_write
        if at_work or retries:
            # No lease is watched in its last term.
            left = (standing.approval.deadline - self._world.now).total_seconds()
            require(left <= LEASE_SECONDS, "Durable: the contract waits for nothing")

    def at_the_end(self):
        standing = self._world.controller.progress.standing
        in_doubt = standing.state is State.UNCERTAIN and self.intended and standing.retry_at
        require(standing.state.final or in_doubt, "Durable: the contract waits for ever")
        require(not standing.saving, "Durable: it waits for ever for a worker's last save")
        self._require_nothing_wasted(standing)
        shown = standing.publication and standing.publication.outcome
        require(shown == self._outcome, "Durable: the pull request's last outcome is lost")
        returned = not self._world.ledger.books.allowances
        require(returned, "Paid for: an allowance was never given back")
