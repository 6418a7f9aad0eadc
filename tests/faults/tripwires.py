"""Points around each commit and outside effect, at which a service signals itself.

The product has no hooks: `lay` wraps it, inside the nursery. A service that reaches a point claims
a charge, if one was left for it, by deleting that file. So each charge goes off once.
"""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from uuid import uuid4

# The follower is part of the publisher, but has points and charges under a name of its own.
FOLLOWER = "follower"
_PART = ContextVar("part", default=None)


class Wires:
    """A folder that the rig and the services share."""

    def __init__(self, folder):
        self._charges, self._spared = folder / "charges", folder / "spared"
        self._seen, self._trips = folder / "seen", folder / "trips"
        for each in (self._charges, self._spared, self._seen):
            each.mkdir(parents=True, exist_ok=True)
        self._trips.touch()
        self._passed = set()
        self.service = None

    # The rig's side

    def arm(self, service, number=signal.SIGKILL, at=""):
        """`at` is part of a point's name. Without it, any point will do that is not spared."""
        charge = self._charges / f"{service}+{number.name}+{at}+{uuid4().hex[:8]}"
        charge.touch()
        return charge

    def armed(self, service, number):
        return len(list(self._charges.glob(f"{service}+{number.name}+*")))

    def disarm(self):
        for charge in self._charges.iterdir():
            charge.unlink(missing_ok=True)

    def spare(self, point):
        (self._spared / point).touch()

    def spare_none(self, service):
        for point in self._spared.glob(f"{service} *"):
            point.unlink(missing_ok=True)

    def seen(self):
        return {file.name for file in self._seen.iterdir()}

    def trips(self):
        return [json.loads(line) for line in self._trips.read_text().split("\n")[:-1]]

    # A service's side

    def reach(self, where, part=None):
        own = part or _PART.get() or self.service
        point = f"{own} {where}"
        if point not in self._passed:
            self._passed.add(point)
            (self._seen / point).touch()
        for charge in self._charges.iterdir():
            service, number, at, _ = charge.name.split("+")
            if service == own and (at in where if at else not self._is_spared(point)):
                with suppress(FileNotFoundError):  # Another replica had it first.
                    charge.unlink()
                    return self._trip(point, signal.Signals[number])
        return None

    def _is_spared(self, point):
        return (self._spared / point).exists()

    def _trip(self, point, number):
        if number is signal.SIGKILL:
            self.spare(point)
        trip = {"at": time.time(), "pid": os.getpid(), "signal": number.name, "point": point}
        with self._trips.open("a") as log:
            log.write(json.dumps(trip) + "\n")
        os.kill(os.getpid(), number)


def lay(wires):
    """Wrap the product. Nothing that it does changes until a charge goes off."""
    from aiohttp import ClientSession
    from nats.aio.msg import Msg

    from remit_agents import runner
    from remit_artifacts import Artifacts
    from remit_bus import wire
    from remit_bus.connection import NatsClient
    from remit_bus.outbox import Outbox
    from remit_git import Repository
    from remit_integrations.forges.forge import Forge
    from remit_publisher.follower.posts import Posting
    from remit_publisher.follower.service import Follower
    from remit_publisher.follower.starting import Start
    from remit_publisher.following import store as following_store
    from remit_relay import store as relay_store
    from remit_validator.suite import SuiteRunner

    def around(owner, method, name):
        real = getattr(owner, method)

        @wraps(real)
        async def wrapped(*arguments, **options):
            what = name if isinstance(name, str) else name(*arguments)
            wires.reach(f"before {what}")
            try:
                return await real(*arguments, **options)
            finally:
                wires.reach(f"after {what}")

        setattr(owner, method, wrapped)

    _around_commits(wires)
    around(Outbox, "note", "noting a receipt")
    around(Msg, "ack", "acknowledging")
    around(wire, "send", lambda _, subject, *__: f"sending {_sort_of(subject)}")
    around(NatsClient, "request", lambda _, subject, *__: f"asking {subject.split('.', 2)[-1]}")
    for step in ("expect", "fill", "draw", "end", "close", "confirm"):
        around(relay_store, step, f"committing in the relay's {step}")
    around(Artifacts, "put", "storing an artifact")
    around(Artifacts, "put_file", "storing an artifact")
    around(runner, "run_agent", "running an agent")
    around(SuiteRunner, "run", "running tests")
    around(ClientSession, "_request", "calling the model")
    around(Repository, "push_branch", "pushing")
    around(Forge, "open_draft", "opening a pull request")
    around(Forge, "request_review", "requesting a review")
    around(Forge, "reply", lambda _, __, to, *___: f"posting a {'reply' if to else 'notice'}")
    around(Forge, "set_status", "setting a status")
    around(following_store, "take_due", "taking a look")
    around(Start, "make", "preparing a round")
    around(Posting, "send", lambda posting, *_: f"trying a {posting.post.kind}")
    around(Posting, "end", lambda posting, *_: f"ending a try at a {posting.post.kind}")

    use_turn = Follower.use_turn

    async def as_the_follower(*arguments):
        _PART.set(FOLLOWER)  # Each turn is a task of its own.
        await use_turn(*arguments)

    Follower.use_turn = as_the_follower


def _sort_of(subject):
    if subject.startswith("remit."):
        return "an event"
    return "a reply" if subject.startswith("rpc.reply.") else "a receipt"


def _around_commits(wires):
    """A commit is named by the events in it or, with none, by the function that began it.

    One that changes a followed pull request is the follower's, and is also named by its posts.
    """
    from asyncpg.transaction import Transaction as Commit

    from remit_publisher.following import store
    from remit_service import Service

    begin, end, save, names, saves = Service.transaction, Commit.__aexit__, store._save, {}, {}

    def saved(tx, move, *rest):
        posts = "".join(sorted({f" with a {post.kind}" for post in move.posts}))
        saves[asyncio.current_task()] = f"in {sys._getframe(2).f_code.co_name}{posts}"
        return save(tx, move, *rest)

    @asynccontextmanager
    async def named(service, caller):
        async with begin(service) as tx:
            try:
                yield tx
            finally:
                move = saves.pop(asyncio.current_task(), None)
            types = {each.subject.removeprefix("remit.").rpartition(".")[0] for each in tx.outgoing}
            if types or await tx.db.fetchval("SELECT txid_current_if_assigned()"):
                what = ", ".join(filter(None, (*sorted(types), move))) or f"in {caller}"
                names[asyncio.current_task()] = what, move and FOLLOWER

    async def watched(commit, failure, *rest):
        what, part = names.pop(asyncio.current_task(), (None, None))
        if what and not failure:
            wires.reach(f"before committing {what}", part)
        await end(commit, failure, *rest)
        if what and not failure:
            wires.reach(f"after committing {what}", part)

    Commit.__aexit__, store._save = watched, saved
    Service.transaction = lambda service: named(service, sys._getframe(1).f_code.co_name)
