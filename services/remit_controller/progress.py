"""What the lifecycle remembers about a contract, and what it can ask for."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Self

from pydantic import ConfigDict, Field

from remit_contracts.contract import Contract, Limits
from remit_contracts.message import Envelope
from remit_contracts.messages import Defect, PullRequestObserved
from remit_contracts.roles import Role
from remit_contracts.state import ContractState, State, StopReason
from remit_contracts.terms.tickets import Pace
from remit_contracts.values import OpenModel
from remit_contracts.work.candidate import Session
from remit_contracts.work.outputs import WorkReport
from remit_controller.eval_progress import EvalProgress


class Work(OpenModel):
    """An order for one role. Only the latest attempt at the latest order can move a contract."""

    role: Role
    number: int
    attempt: int = 1
    # The prompts that its agent may be given.
    turns: int = 0

    @property
    def order(self) -> str:
        return f"{self.number}-{self.role}"


@dataclass(frozen=True)
class Query:
    """An order to the publisher: start no push, and say what became of one already started."""


@dataclass(frozen=True)
class Propose:
    """What a goal or a fleet leads to. Like any proposal, it grants nothing."""

    contract: Contract
    under: str | None = None
    goal: Envelope | None = None


@dataclass(frozen=True)
class Unsendable:
    """The order that was just given cannot be sent, now or later."""

    detail: str


class Stop(OpenModel):
    reason: StopReason
    detail: str


class ContractOutline(OpenModel):
    """As much of a contract as the lifecycle needs."""

    kind: str = "change"
    limits: Limits = Limits()
    repository: str = ""
    base_tree: str = ""
    needs_preparing: bool = False
    on_forge: bool = False
    pace: Pace | None = None
    roles: frozenset[Role] = frozenset()
    # Each task's tests, in the order of work, and those of the finished change.
    tasks: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    suite: tuple[str, ...] = ()
    qa_tasks: frozenset[str] = frozenset()
    scanners: tuple[str, ...] = ()
    batches: int = 0
    # How many contracts a fleet has.
    fleet: int = 0
    # It brings in a pull request's target, which is a change even if no author adds to it.
    merges: bool = False
    retest: bool = False

    @classmethod
    def of(cls, contract: Contract) -> Self:
        ticket, roles = contract.ticket, contract.agents.by_role
        has_qa = Role.QA in roles and not contract.is_plain_merge
        return cls(
            kind=contract.kind,
            merges=contract.source.head is not None,
            retest=contract.is_retest,
            fleet=len(contract.widest) if contract.cover and contract.cover.exact else 0,
            batches=contract.feedback.batches if contract.feedback else 0,
            limits=contract.limits,
            repository=contract.source.url,
            base_tree=contract.source.tree,
            needs_preparing=bool(
                contract.environment.setup or (ticket and ticket.hooks.after_create)
            ),
            on_forge=contract.publish.forge is not None,
            pace=ticket.pace if ticket else None,
            roles=frozenset(roles),
            tasks={task.id: task.tests for task in contract.plan},
            suite=contract.suite,
            scanners=tuple(contract.scanners),
            qa_tasks=frozenset(t.id for t in contract.plan if has_qa and t.qa_write),
        )


class Handover(OpenModel):
    """What a task's author hands on to whoever repairs it."""

    session: Session | None = None
    report: WorkReport | None = None


class Saves(OpenModel):
    """What is known of the saves by attempts at the current order."""

    # The attempt whose worker is at work, and the last one that will save nothing more.
    leased: int = 0
    settled: int = 0
    # The last attempt that gave a result. Its saves, and earlier ones, no longer count.
    finished: int = 0
    # The attempt and version of what `ContractState.unfinished` holds.
    latest: tuple[int, int] = (0, 0)
    # When an ended contract gives up on its worker's last save.
    until: datetime | None = None


class Charged(OpenModel):
    """What the ledger's latest entry has as spent or held."""

    version: int = 0
    usd: Decimal = Decimal(0)
    # Some of it is an allowance, which has yet to come back.
    unsettled: bool = False


class Progress(OpenModel):
    model_config = ConfigDict(serialize_by_alias=True)

    standing: ContractState
    lapses_at: datetime | None = None
    admission: Envelope | None = None
    outline: ContractOutline = ContractOutline()
    environment: str | None = None
    # What `setup` made of the last candidate's own manifests.
    changed_environment: str | None = None
    handovers: dict[str, Handover] = Field(default_factory=dict, alias="notes")
    # What the repair in progress is for.
    defect: Defect | None = None
    # The tree of every candidate that failed its tests or was rejected.
    refuted: tuple[str, ...] = ()
    # The themes of each batch of feedback that has been read.
    batches: tuple[str, ...] = ()
    eval_progress: EvalProgress | None = Field(default=None, alias="sitting")
    work: Work | None = None
    saves: Saves = Saves()
    observed_tokens: int = 0
    doubts: int = 0
    delay_version: int = 0
    # The standing approval that it asked for, and admission's latest word on that.
    under: str | None = None
    withheld_version: int = 0
    charged: Charged = Charged()
    # Why the contract stops if it turns out that nothing was pushed.
    stopping: Stop | None = None
    # The latest word on its pull request.
    observed: PullRequestObserved | None = None

    @classmethod
    def of(cls, digest: str) -> Self:
        return cls(standing=ContractState(digest=digest))

    @property
    def wake_at(self) -> datetime | None:
        """The next moment at which time alone changes something."""
        retry_at = self.standing.retry_at
        match self.standing.state, self.standing.approval:
            case State.PROPOSED, _:
                return self.lapses_at
            case State.RUNNING | State.PUBLISHING, approval if approval:
                return min(approval.deadline, retry_at or approval.deadline)
            case State.UNCERTAIN, _:
                return retry_at
            case _:
                return self.saves.until

    @property
    def queued(self) -> bool:
        """Approved, and waiting for its turn under the limits on concurrent contracts."""
        begins = self.outline.kind != "standing"
        return begins and self.standing.state is State.RUNNING and self.work is None

    @property
    def active(self) -> bool:
        return self.standing.state in {State.RUNNING, State.PUBLISHING} and self.work is not None

    @property
    def tasks_left(self) -> list[str]:
        """The tasks of which the candidate has no commit."""
        candidate = self.standing.candidate
        begun = {step.task for step in candidate.steps} if candidate else set()
        return [task for task in self.outline.tasks if task not in begun]

    @property
    def tests_due(self) -> tuple[str, ...]:
        """The newest task's tests or, once every task has its commit, all of them.

        An earlier task's come too while it is being repaired.
        """
        left, tests = self.tasks_left, self.outline.tasks
        if not left:
            return self.outline.suite
        newest = [task for task in tests if task not in left][-1:]
        due = (test for task in (self.standing.task, *newest) if task for test in tests[task])
        return tuple(dict.fromkeys(due))

    @property
    def handover(self) -> Handover:
        return self.handovers.get(self.standing.task or "", Handover())

    def but(self, **changes: Any) -> Self:
        """A copy with fields of this model, or of its standing, replaced."""
        if "work" in changes:  # A delay belongs to one attempt.
            changes |= {"delay": None, "delay_version": 0}
        public = {name: changes.pop(name) for name in changes.keys() & ContractState.model_fields}
        standing = ContractState(**dict(self.standing) | public) if public else self.standing
        if unknown := changes.keys() - type(self).model_fields:
            raise TypeError(f"no such field: {unknown}")
        return self.model_copy(update=changes | {"standing": standing})

    def using(self, **more: int) -> Self:
        """A copy that has used up more turns, repairs or attempts."""
        used = self.standing.used
        counts = {name: getattr(used, name) + count for name, count in more.items()}
        return self.but(used=used.model_copy(update=counts))

    def handing_on(self, **parts: Any) -> Self:
        """A copy with these in the current task's handover. A missing one leaves the last."""
        given = {name: part for name, part in parts.items() if part}
        handover = self.handover.model_copy(update=given)
        return self.but(handovers=self.handovers | {self.standing.task: handover})
