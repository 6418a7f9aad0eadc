"""Whatever the network loses and whichever publisher dies, there is one branch and one draft.

The cases of a test run side by side, each with its own repository and proxy.
"""

import asyncio
import itertools
import subprocess
import sys

import pytest

from remit_contracts import messages
from remit_stack.local.processes import tied
from support.hosted import FORGES
from support.proxy import Hold, answering, drop_reply, drop_request, editing
from support.publishing import Publishing
from support.stack import outcome
from support.waiting import until

pytestmark = pytest.mark.slow

WRITES = ("push", "open", "update", "ask")


@pytest.fixture(params=FORGES)
def forge(request, stack):
    stack.configure(workers=16)
    return Publishing(request, request.param)


def start(forge, *plans):
    """A contract for each plan of faults. With one at `update`, it is for an existing draft."""
    cases = []
    for faults in plans:
        shop = forge.shop()
        publish = {"pull_request": shop.a_draft()} if "update" in faults else None
        cases.append((shop, forge.propose(shop, publish=publish, limits={"attempts": 10})))
        for kind, each in faults.items():
            shop.proxy.faults[kind].extend(each)
    for _, contract in cases:
        forge.stack.client.approve(contract)
    return cases


def effective(shop):
    return [kind for kind, status in shop.proxy.delivered if status < 300]


def test_a_request_or_its_reply_is_lost_at_each_write(forge):
    orders = (["push", "open", "ask"], ["push", "update", "ask"])
    plans = [
        dict.fromkeys(writes, (fault,))
        for writes, fault in itertools.product(orders, (drop_request, drop_reply))
    ]
    for plan, (shop, contract) in zip(plans, start(forge, *plans), strict=True):
        forge.published_once(shop, contract)
        assert not any(shop.proxy.faults.values())
        # A request for review may be repeated, and git's HTTP library may repeat a push.
        assert [kind for kind, _ in itertools.groupby(effective(shop))] == list(plan)
        assert effective(shop).count(list(plan)[1]) == 1


def test_duplicates_lagging_heads_and_rate_limits_end_the_same_way(forge):
    def after_opening(shop, reads, edit):
        async def fault(_, send):
            shop.proxy.faults["read"].extend([editing(edit)] * reads)
            return await send()

        return fault

    unlisted, lagging, limited = (forge.shop() for _ in range(3))
    unlisted.proxy.faults["open"].append(after_opening(unlisted, 4, lambda _: None))
    old = {"sha": lagging.heads()["main"]}
    lag = after_opening(lagging, 6, lambda pull: pull | {"head": pull["head"] | old})
    lagging.proxy.faults["open"].append(lag)
    for kind in ("read", "open", "ask"):
        limited.proxy.faults[kind].append(answering(403, "Slow down", Retry_After="1"))
    cases = [(shop, forge.start(shop)) for shop in (unlisted, lagging, limited)]
    for shop, contract in cases:
        forge.published_once(shop, contract)
        assert not any(shop.proxy.faults.values())
    assert {("open", 409), ("open", 422)} & set(unlisted.proxy.delivered)


def test_the_publisher_is_killed_before_and_after_each_write(forge, stack):
    stack.configure(lease="8s")
    holds = [(kind, Hold(when)) for kind, when in itertools.product(WRITES, ("before", "after"))]
    cases = start(forge, *({kind: [hold]} for kind, hold in holds))
    for _, hold in holds:
        until(hold.reached.is_set)
    stack.kill("publisher")
    for _, hold in holds:
        hold.drop()
    for shop, contract in cases:
        forge.published_once(shop, contract)
        assert effective(shop).count("open") <= 1


def test_a_stalled_publisher_races_the_one_that_took_over(forge, stack):
    stack.configure(lease="8s")
    # The first's write is held until the second sends its own. Then both arrive.
    holds = {kind: (Hold("before"), Hold("before")) for kind in WRITES}
    cases = start(forge, *({kind: pair} for kind, pair in holds.items()))
    until(lambda: all(first.reached.is_set() for first, _ in holds.values()))
    with stack.paused("publisher"):
        argv = tied(sys.executable, "-P", "-m", "remit_cli", "serve", "publisher")
        replica = subprocess.Popen(argv, env=stack.env, stderr=subprocess.DEVNULL)
        stack.cleanup.callback(replica.wait)
        stack.cleanup.callback(replica.terminate)
        until(lambda: all(second.reached.is_set() for _, second in holds.values()))
    for hold in itertools.chain(*holds.values()):
        hold.deliver()
        until(hold.over.is_set)
    for shop, contract in cases:
        forge.published_once(shop, contract)


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_two_openings_at_the_same_instant_leave_one_open(forge, stack):
    async def twice(_, send):
        return min(await asyncio.gather(send(), send()), key=lambda reply: reply.status)

    ((shop, contract),) = start(forge, {"open": [twice]})
    status = stack.wait(contract)
    (left,) = [pull for pull in shop.pulls() if pull.state == "open"]
    assert (left.number, left.head) == (status.publication.pull_request, status.candidate.commit)


def doubted(stack, contract):
    until(lambda: stack.client.status(contract.id).state == "uncertain")


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_a_doubt_lasts_until_the_forge_is_back_or_a_person_signs(forge, stack):
    stack.configure(lease="8s")
    healed, unpushed, unopened = shops = [forge.shop() for _ in range(3)]
    for shop, kind in zip(shops, ("push", "push", "open"), strict=True):
        shop.proxy.always[kind] = drop_request
    first, second, third = contracts = [forge.start(shop) for shop in shops]
    for contract in contracts:
        doubted(stack, contract)
    listed = {status["id"] for status in stack.json("reconcile")["publications"]}
    assert listed >= {contract.id for contract in contracts}
    until(lambda: stack.said(first, messages.PublicationQueried))

    assert "--not-published" in stack.remit("reconcile", second.id).stdout
    stack.remit("reconcile", second.id, "--published", code=2)
    stopped = stack.json("reconcile", second.id, "--not-published", "--note", "I looked.")
    assert (stopped["stop_reason"], "I looked." in stopped["detail"]) == ("publication", True)
    unpushed.proxy.always.clear()
    stack.remit("reconcile", second.id, "--published", "--note", "On second thoughts", code=1)

    refused = stack.remit("reconcile", third.id, "--not-published", "--note", "A guess", code=1)
    assert "did land" in refused.stderr
    stack.remit("reconcile", third.id, "--published", "--note", "I will open it myself.")
    unopened.proxy.always.clear()
    record = stack.client.record(third.id).decode()
    assert "as confirmed by" in stack.remit("verify", "-", stdin=record).stdout

    # Even a publisher that dies in doubt is replaced.
    stack.kill("publisher")
    healed.proxy.always.clear()
    forge.published_once(healed, first)
    assert (list(unpushed.heads()), unopened.pulls()) == (["main"], [])


@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_a_look_renews_no_lease_and_a_slow_one_holds_up_no_other(forge, stack):
    stack.configure(lease="5m")
    slow, other = shops = [forge.shop() for _ in range(2)]
    for shop in shops:
        shop.proxy.always["push"] = drop_request
    first, second = contracts = [forge.start(shop) for shop in shops]
    for contract in contracts:
        doubted(stack, contract)
    stack.kill("publisher")
    stack.until_healthy()
    terms = "SELECT renew_by FROM leases WHERE contract = $1 AND held"
    before = stack.query("broker", terms, second.id)

    slow.proxy.always["fetch"] = hold = Hold("before")
    until(hold.reached.is_set)
    doubts = len(stack.said(second, messages.PublicationDoubted))
    until(lambda: len(stack.said(second, messages.PublicationDoubted)) > doubts)
    assert stack.query("broker", terms, second.id) == before != []
    stack.remit("reconcile", second.id, "--not-published", "--note", "I looked.")

    # The question outlives the publisher that was answering it.
    doubts = len(stack.said(first, messages.PublicationDoubted))
    stack.kill("publisher")
    hold.deliver()
    until(lambda: len(stack.said(first, messages.PublicationDoubted)) > doubts)
    stack.remit("reconcile", first.id, "--not-published", "--note", "I looked.")
    assert list(slow.heads()) == list(other.heads()) == ["main"]


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_a_push_that_a_revocation_raced_is_published_and_nothing_follows_it(forge, stack):
    hold = Hold("before")
    ((shop, contract),) = start(forge, {"push": [hold]})
    until(hold.reached.is_set)
    stack.client.revoke(contract)
    doubted(stack, contract)
    hold.deliver()
    until(hold.over.is_set)  # A look can see the push before the proxy has its reply.
    status = stack.wait(contract)
    assert (outcome(status), effective(shop)) == ("published", ["push"])
    assert status.publication.caveats == ("No pull request was opened: authority had ended.",)


@pytest.mark.parametrize("forge", ["gitea"], indirect=True)
def test_a_push_that_landed_on_the_last_attempt_waits_for_nobody(forge, stack):
    stack.configure(lease="4s")
    shop, hold = forge.shop(), Hold("after")
    shop.proxy.faults["push"].append(hold)
    stack.client.approve(contract := forge.propose(shop, limits={"attempts": 1}))
    until(hold.reached.is_set)
    stack.kill("publisher")
    hold.drop()
    until(lambda: stack.client.status(contract.id).state == "published")
    (caveat,) = stack.client.status(contract.id).publication.caveats
    assert caveat.startswith("No pull request was opened: The publication worker stopped")
    assert caveat.endswith("No attempt is left.")
    assert (contract.publish.branch in shop.heads(), shop.pulls()) == (True, [])
    stack.remit("verify", "-", stdin=stack.client.record(contract.id).decode())


@pytest.mark.parametrize("forge", ["github"], indirect=True)
def test_with_no_forge_a_lost_push_is_never_sent_again(forge, stack):
    shop = forge.shop()
    plain = {shop.name: shop.entry | {"forge": None}}
    stack.configure(repositories=stack.config["repositories"] | plain)
    shop.proxy.always["push"] = drop_request
    contract = forge.start(shop)
    doubted(stack, contract)
    shop.proxy.always.clear()
    until(lambda: len(stack.said(contract, messages.PublicationDoubted)) > 1)
    stopped = stack.json("reconcile", contract.id, "--not-published", "--note", "It is not there.")
    assert (stopped["state"], shop.proxy.delivered) == ("stopped", [])
