"""The controller, broker and ledger. Every decision is the real rules'; only storage is not."""

from dataclasses import replace

from remit_broker import rules as leasing
from remit_broker.rules import Authority, LeaseClaim
from remit_contracts import messages
from remit_contracts.roles import WORKER
from remit_controller import lifecycle, notes
from remit_controller.orders import order_for
from remit_controller.progress import Progress, Query, Unsendable, Work
from remit_ledger import allowances, rules
from remit_ledger.books import Books
from remit_record import Accepted
from support.world import TRUST, digest

LEASE_SECONDS = 15
_RECORD = digest("record")


class Controller:
    def __init__(self, world):
        self._world = world
        self.progress, self.wake_at = Progress.of(world.contract.digest), None
        self._journalled = set()

    def receive(self, event):
        world, before = self._world, self.progress
        if world.fault(0.02):
            world.note("the controller restarts")
            before = Progress.model_validate_json(before.model_dump_json())
        after, orders = lifecycle.step(before, event, world.now)
        if after == before and not orders:
            return
        self.progress, self.wake_at = after, after.wake_at
        world.note("  ->", after.standing.state, after.standing.stage or "", after.standing.detail)
        world.auditor.moved(before.standing, after.standing)
        if after.standing.state.final and not before.standing.state.final:
            world.send(world.broker.close, after.standing)
        elif after.queued and not before.queued:
            world.start(self._find_a_slot(), after=world.random.choice([0, 0, 0, 10]))
        for work in orders:
            if isinstance(work, Query):
                world.auditor.queried(after.stopping)
                world.send(world.workers.publisher.query, work)
            elif isinstance(work, Work):
                order = order_for(after, work, _RECORD)
                if world.fault(0.002):
                    self.receive(Unsendable("It is too large."))
                    continue
                world.auditor.ordered(order)
                world.send(world.workers.take, order)

    def hear_note(self, given):
        """The journal takes an event once. The answer may come back over the bus at any time."""
        world, before = self._world, self.progress
        if given.envelope.digest not in self._journalled:
            self._journalled.add(given.envelope.digest)
            self.receive(answer := notes.answer(before, given, TRUST, world.now))
            world.auditor.answered(answer, before, self.progress)
            world.send(self.receive, answer)

    def tick(self):
        if self.wake_at and self.wake_at <= self._world.now:
            self.receive(messages.DeadlineReached(at=self._world.now))

    def _find_a_slot(self):
        yield
        self.receive(messages.ContractStarted(at=self._world.now))


class Broker:
    """Each request raises `Refused` as the rules do."""

    def __init__(self, world):
        self._world, self._authority, self._leases = world, Authority.OPEN, {}

    def acquire(self, order, holder):
        world, last = self._world, self._leases.get(order.order)
        until = min(order.deadline, world.approved.approval.expires_at)
        claim = LeaseClaim(order.order, order.role, order.attempt, _key(order), holder, until)
        lease = leasing.grant(self._authority, last, claim, LEASE_SECONDS, world.now)
        self._leases[order.order] = lease
        world.auditor.leased(order, holder)
        granted = leasing.announcement(lease, world.approved)
        self._tell(granted)
        return granted

    def check(self, granted):
        found, now = self._leases.get(granted.order), self._world.now
        lease = leasing.check(self._authority, found, granted.generation, granted.worker, now)
        self._world.auditor.authorized(granted)
        return lease

    def rule(self, granted):
        found, now = self._leases.get(granted.order), self._world.now
        ruling = leasing.ruling(self._authority, found, granted.generation, granted.worker, now)
        if not ruling.refusal:
            self._world.auditor.authorized(granted)
        return ruling

    def renew(self, granted):
        self._leases[granted.order] = leasing.renew(self.check(granted), self._world.now)

    def submit(self, granted, result):
        self._leases[granted.order] = leasing.finish(self.check(granted), "its digest")
        self._world.auditor.countersigned(granted)
        self._tell(Accepted(granted, result, worker=None))

    def revoke(self, _):
        if self._authority is not Authority.REVOKED:
            self._world.auditor.revoked = True
            ended = self._end(Authority.REVOKED)
            self._world.start(self._announce(ended), after=leasing.YES_SECONDS)

    def _announce(self, ended):
        yield
        self._world.auditor.revocation_returned = True
        self._tell(ended)

    def close(self, _):
        if self._authority is Authority.OPEN:
            self._tell(self._end(Authority.CLOSED))

    def alarms(self):
        return [lease.renew_by for lease in self._watched()]

    def tick(self):
        for lease in self._watched():
            if lease.renew_by <= self._world.now:
                self._leases[lease.order_id] = leasing.fence(lease)
                self._world.auditor.lapsed(lease.order_id, lease.attempt)
                self._tell(messages.LeaseLapsed(order=lease.order_id, attempt=lease.attempt))

    def _watched(self):
        return [
            each for each in self._leases.values() if each.held and each.renew_by < each.expires_at
        ]

    def _end(self, authority):
        world, leases = self._world, self._leases
        self._authority = authority
        self._leases = {order: leasing.fence(lease) for order, lease in leases.items()}
        return leasing.ending(authority, world.contract.digest, leases.values(), world.now)

    def _tell(self, event):
        self._world.send(self._world.controller.receive, event)


def _key(order):
    """Replicas of a role share a key, so only the generation tells two attempts apart."""
    return digest(WORKER[order.role])


class Ledger:
    def __init__(self, world):
        self._world, self.books = world, Books()

    def reserve(self, request, granted):
        reply, books = rules.reserve(self.books, request, granted.role, granted.budget)
        self._keep(books, granted)
        return reply

    def allow(self, request, granted):
        terms = granted.role, granted.budget, [], self._world.now
        reply, books = allowances.grant(self.books, request, *terms)
        self._keep(books, granted)
        return reply

    def book(self, report):
        self._keep(allowances.book(self.books, report))

    def reconcile(self, said):
        self._keep(rules.reconcile(self.books, said, _RECORD))

    def _keep(self, books, granted=None):
        self.books = replace(books, facts=())
        for fact in books.facts:
            if isinstance(fact, messages.SpendReserved | messages.AllowanceGranted):
                self._world.auditor.reserved(granted.role)
            elif isinstance(fact, messages.BudgetExhausted):
                self._world.send(self._world.controller.receive, fact)
