"""The last release is upgraded while it has a contract at each stage, and its backup restored."""

import json
import os
from contextlib import ExitStack
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest
from aiohttp import web
from anyio.from_thread import start_blocking_portal

from remit_config.home import Home
from remit_demo.scripted_model import ScriptedModel, say
from remit_stack.local import control, members
from remit_stack.local.errors import StackError
from support.hosted import OnGitHub
from support.midway import Gate
from support.proxy import Hold
from support.release import run, running, todays_remit
from support.stack import ACCEPT, FIX, FORGE_TOKEN, PROVIDER_KEY, ConfiguredHome, calling
from support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

IN_FLIGHT = ("calling", "unknown", "validation", "review", "pushing", "pushed")
EVERY = ("published", "proposed", *IN_FLIGHT)


class Billing(Gate):
    """Keeps its own accounts. Until it is opened, it delays the prompt `wait` and fails `fail`."""

    def __init__(self):
        super().__init__()
        self.billed = Decimal(0)

    async def _answer(self, request):
        if request["input"] == "fail" and not self._opened.is_set():
            raise web.HTTPInternalServerError
        return await super()._answer(request) if request["input"] == "wait" else say("Hello.")

    async def _respond(self, request):
        reply = await ScriptedModel._respond(self, request)
        usage = json.loads(reply.body)["usage"]
        self.billed += Decimal(usage["input_tokens"] + 10 * usage["output_tokens"]) / 10**6
        return reply

    def got(self, prompt):
        return any(request["input"] == prompt for request in self.requests)


def commands(remit, home):
    env = {"PATH": os.environ["PATH"], "REMIT_HOME": str(home.path)}
    return partial(remit, env=env | {"KEY": PROVIDER_KEY, "FORGE_TOKEN": FORGE_TOKEN})


def asked(remit, *arguments):
    return json.loads(remit(*arguments, "--json"))


def is_sleeping(home, service):
    children = members.living(home)[service].children(recursive=True)
    return any(members.is_alive(each) and each.name() == "sleep" for each in children)


def start_one_at_each_stage(old, made, shop, model, opened):
    """Their ids by name, and the pushes that are held up."""
    provider, ids = made.provider(model), {}
    wait = f"until test -e {opened}; do sleep 1; done\n"

    def propose(name, author="", review="", **fields):
        scripts = {"implementation": calling() + author + FIX, "review": review + ACCEPT}
        agents = {role: made.command(script, provider) for role, script in scripts.items()}
        file = made.draft(shop, agents=agents, repository="shop", maintainer="maria", **fields)
        ids[name] = old("propose", file).strip()
        return ids[name]

    def start(*arguments, **fields):
        old("approve", propose(*arguments, **fields), "--yes")

    start("published")
    old("wait", ids["published"])
    propose("proposed")
    start("calling", calling(prompt="wait"))
    start("unknown", calling(prompt="fail") + wait)
    start("review", review=wait)
    holds = {"pushing": Hold("before"), "pushed": Hold("after")}
    for name, hold in holds.items():
        shop.proxy.faults["push"].append(hold)
        start(name)
        until(hold.reached.is_set)
    start("validation", tests=["sh tests/check.sh", wait.strip()])
    until(lambda: model.got("wait") and model.got("fail"))
    until(lambda: is_sleeping(made.home, "reviewer") and is_sleeping(made.home, "validator"))
    return ids, holds.values()


@pytest.fixture(scope="module")
def upgraded(old_remit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    made, backup, signals = ConfiguredHome(folder / "home"), folder / "old.tar", folder / "signals"
    old, new = commands(partial(run, old_remit), made.home), commands(todays_remit, made.home)
    signals.mkdir()
    with start_blocking_portal() as portal, ExitStack() as cleanup:

        def serve(server):
            return cleanup.enter_context(portal.wrap_async_context_manager(server))

        shop, model = OnGitHub(serve, folder), serve(Billing())
        made.configure(repositories={"shop": shop.entry}, toolchains=[str(signals)])
        made.configure(workers=4, concurrent_contracts=10)
        old("init")
        cleanup.callback(control.stop, made.home)
        old("up", "--detach")
        ids, holds = start_one_at_each_stage(old, made, shop, model, signals / "open")
        before = {name: asked(old, "status", ids[name]) for name in EVERY}
        records = {name: json.loads(old("record", ids[name])) for name in EVERY}
        old("backup", backup)
        billed = model.billed

        with pytest.raises(StackError, match="another version of Remit is running"):
            control.start(made.home)
        new("down")
        for hold in holds:
            hold.drop()
        model.open()
        (signals / "open").touch()
        with running(new, made.home):
            new("approve", ids["proposed"], "--yes")
            yield SimpleNamespace(
                new=new,
                ids=ids,
                before=before,
                records=records,
                shop=shop,
                model=model,
                backup=backup,
                billed=billed,
            )


def verify_and_keep_every_event(remit, upgraded, name, file):
    file.write_text(remit("record", upgraded.ids[name]))
    remit("verify", file)
    events = json.loads(file.read_text())["events"]
    assert [each for each in upgraded.records[name]["events"] if each not in events] == []


@pytest.mark.parametrize("name", EVERY)
def test_each_contract_is_published_once_with_its_whole_record(upgraded, name, tmp_path):
    status = asked(upgraded.new, "wait", upgraded.ids[name])
    assert (status["state"], status["publication"]["caveats"]) == ("published", [])
    pulls = [pull for pull in upgraded.shop.pulls() if pull.branch == status["branch"]]
    assert [pull.head for pull in pulls] == [status["candidate"]["commit"]]
    if paid_for := upgraded.before[name]["candidate"]:
        assert status["candidate"]["commit"] == paid_for["commit"]
    verify_and_keep_every_event(upgraded.new, upgraded, name, tmp_path / "record.json")


def spent(remit):
    return Decimal(asked(remit, "spend")["total"]["settled_usd"])


def test_spend_is_the_providers_own_and_unknown_calls_stay_held(upgraded):
    new, ids = upgraded.new, upgraded.ids
    for contract in ids.values():
        new("wait", contract)
    until(lambda: spent(new) == upgraded.model.billed)
    holds = asked(new, "reconcile")["holds"]
    assert sorted(hold["contract"] for hold in holds) == sorted([ids["calling"], ids["unknown"]])
    for hold in holds:
        new("reconcile", hold["contract"], "--call", hold["call"], "--usd", "0.01", "--note", "Ok")
    assert spent(new) == upgraded.model.billed + Decimal("0.02")
    assert asked(new, "reconcile")["holds"] == asked(new, "audit")["findings"] == []


def test_its_backup_is_restored_on_a_new_machine_and_the_work_goes_on(upgraded, tmp_path):
    home, ids = Home(tmp_path / "home"), upgraded.ids
    for contract in ids.values():
        upgraded.new("wait", contract)
    new, writes = commands(todays_remit, home), list(upgraded.shop.proxy.delivered)
    new("restore", upgraded.backup, "--resume")
    with running(new, home):

        def states():
            return {each["id"]: each["state"] for each in asked(new, "list")}

        # Pushes that were on their way have landed since, and are read back.
        expected = dict.fromkeys(IN_FLIGHT, "stopped") | {"proposed": "proposed"}
        expected |= dict.fromkeys(("published", "pushing", "pushed"), "published")
        until(lambda: states() == {ids[name]: state for name, state in expected.items()})
        for name in EVERY:
            verify_and_keep_every_event(new, upgraded, name, tmp_path / "record.json")
        assert upgraded.shop.proxy.delivered == writes
        assert spent(new) == upgraded.billed
        held = sorted(hold["contract"] for hold in asked(new, "reconcile")["holds"])
        assert held == sorted([ids["calling"], ids["unknown"]])

        with pytest.raises(AssertionError, match="exists already"):
            new("revise", ids["review"])
        revision = new("revise", ids["review"], "--branch", "remit/again").strip()
        new("approve", revision, "--yes")
        assert asked(new, "wait", revision)["state"] == "published"
        assert asked(new, "audit")["findings"] == []
