"""The board, driven in Chromium as a person drives it."""

import csv
import json
import shlex
from decimal import Decimal

import pytest
from aiohttp import web
from playwright.sync_api import expect

from remit_config.home import read_trust
from remit_contracts import messages
from remit_record import verify
from support import advice, models
from support.browser import DESKTOP, PHONE, aside, browsing
from support.calls import Caller
from support.midway import Gate
from support.outside import bearer, gateway_url, http
from support.plans import plan, returning, task
from support.stack import ACCEPT, FIX, outcome
from support.waiting import until

MARKUP = "<img src=x onerror=document.title='run'>"
CODE = "printf 'def price():\\n    return 2\\n' > src/price.py"


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_person_approves_watches_reads_and_revokes(stack, shop, size):
    writing, judging = stack.serve(Gate()), stack.serve(Gate())
    agents = {
        "implementation": writing.agent(stack, f"{FIX}; {CODE}"),
        "review": judging.agent(stack),
    }

    with browsing(stack, size) as board:
        page = board.page
        contract = aside(stack.propose, shop, agents=agents)
        page.locator(f"#approval-{contract.id}").click()
        expect(board.answer("May this continue?")).to_have_text("Not yet")
        expect(page.locator("#terms")).to_contain_text("at most $5.00")
        page.evaluate("window.neverReloaded = true")

        dialog = board.begin("Approve")
        expect(dialog.get_by_role("button", name="Sign and approve")).to_be_disabled()
        board.enrol(dialog)
        dialog.get_by_role("button", name="Sign and approve").click()
        expect(board.answer("May this continue?")).to_have_text("Yes")
        expect(page.locator("#head .badge")).to_have_text("Running · implementation")

        writing.open()
        expect(page.locator("#head .badge")).to_have_text("Running · review")
        expect(page.locator("#evidence")).to_contain_text("sh tests/check.sh")
        added = page.locator(".file", has_text="src/price.py").locator("tr.added")
        expect(added).to_have_text(["1def price():", "2    return 2"])
        expect(added.locator(".t-k")).to_have_text(["def", "return"])
        board.fits()

        # By keyboard alone.
        page.get_by_role("button", name="Revoke", exact=True).press("Enter")
        expect(page.get_by_role("button", name="Sign and revoke")).to_be_enabled()
        page.keyboard.type("Prix trop élevé\n")
        expect(board.answer("Why did it stop?")).to_have_text("It was revoked")
        expect(board.answer("What exactly is being accepted?")).to_have_text("Nothing")
        assert page.evaluate("window.neverReloaded")

        kept = """async () => {
            const opening = indexedDB.open("remit");
            await new Promise((done) => (opening.onsuccess = done));
            const got = opening.result.transaction("keys").objectStore("keys").get("signing");
            await new Promise((done) => (got.onsuccess = done));
            return crypto.subtle.exportKey("pkcs8", got.result.privateKey).catch((e) => e.name);
        }"""
        assert page.evaluate(kept) == "InvalidAccessError"
        for path in ("/", "/goals", "/agents", "/spend", "/services", "/key"):
            board.visit(path)

    status, trust = stack.wait(contract), read_trust(stack.home.trust_file)
    assert (outcome(status), shop.published) == ("stopped revoked", [])
    assert "Prix trop élevé" in status.detail
    verify(stack.client.record(contract.id), trust)
    (admitted,) = stack.said(contract, messages.ContractAdmitted)
    assert admitted.approval.key_id == trust.keys[-1].id != stack.key.id


@pytest.mark.slow
def test_a_person_rejects_reconciles_and_dismisses_and_is_told_of_a_refusal(stack, shop):
    failing = stack.serve(models.ScriptedChat(lambda _: web.Response(status=500)))
    caller = Caller(stack, shop, failing)
    caller.call("/v1/chat/completions")
    stack.client.revoke(caller.contract)
    tasks = plan(task("a", write=["src/a*"], tests=[]), task("b", write=["src/b*"], after=["a"]))
    strayed = stack.run(shop, "echo x > src/a1; echo x > src/b1", **tasks)
    stale = stack.propose(shop)
    stack.configure(agents={})

    with browsing(stack) as board:
        page = board.page
        board.enrol(board.visit("/key"))

        board.visit(f"/contracts/{stale.id}")
        dialog = board.begin("Approve")
        dialog.get_by_role("button", name="Sign and approve").click()
        expect(dialog.get_by_role("alert")).to_contain_text("propose it again")
        page.keyboard.press("Escape")
        board.begin("Reject").get_by_role("button", name="Sign and reject").click()
        expect(board.answer("Why did it stop?")).to_have_text("It was rejected")

        board.visit("/").locator(f"#hold-{caller.contract.id}").click()
        dialog = board.begin("Reconcile")
        dialog.get_by_label("Dollars").fill("0.12")
        dialog.get_by_label("Tokens").fill("300")
        dialog.get_by_label("How you know").fill("The invoice.")
        dialog.get_by_role("button", name="Sign and settle").click()
        expect(page.locator("#budget")).to_contain_text("$0.12 of $5.00")
        chart = board.visit("/spend").locator(".chart")
        assert float(chart.locator("rect.settled").last.get_attribute("height")[:-1]) > 0

        board.visit("/").locator(f"#quarantine-{strayed.id}").click()
        expect(page.locator(".graph .standing")).to_have_text(["unfinished", "not started"])
        board.begin("Dismiss").get_by_role("button", name="Sign and dismiss").click()
        expect(page.get_by_role("button", name="Dismiss", exact=True)).to_have_count(0)

        board.visit("/")
        page.keyboard.press("/")
        page.keyboard.type("no such words\n")
        expect(page.locator("main")).to_contain_text("No contract matches")

    assert (caller.spend.settled_usd, caller.spend.settled_tokens) == (Decimal("0.12"), 300)
    assert [stack.client.status(c.id).needs for c in (caller.contract, strayed, stale)] == [
        None
    ] * 3


@pytest.mark.slow
def test_a_person_says_what_became_of_a_push(stack, shop):
    hook = shop.path / ".git/hooks/pre-receive"
    hook.write_text("#!/bin/sh\nkill -9 $PPID\n")  # The repository's end dies, and says nothing.
    hook.chmod(0o755)
    contract = stack.start(shop)
    with browsing(stack, PHONE) as board:
        board.page.locator(f"#uncertain-{contract.id}").click()
        expect(board.answer("Why did it stop?")).to_have_text("Its publication is in doubt")
        dialog = board.begin("Reconcile")
        board.enrol(dialog)
        dialog.get_by_label("What you found").select_option("It did not land")
        dialog.get_by_label("How you know").fill("No such branch.")
        dialog.get_by_role("button", name="Sign").click()
        expect(board.answer("What exactly is being accepted?")).to_have_text("Nothing")
    assert "No such branch." in stack.wait(contract).detail


@pytest.mark.slow
def test_a_goal_leads_to_its_change_and_an_eval_to_its_agent(stack, shop, tmp_path):
    def answering(value):
        return stack.command(f"echo {shlex.quote(value.model_dump_json())} > $REMIT_OUTPUT")

    shop.commit({"src/main.py": "\n"})
    (tmp_path / "feedback.txt").write_text(f"Please {advice.SIGNAL.quote}.\nCSV, please.\n")
    said = {"gtm": advice.SIGNAL, "ceo": advice.CALL, "pm": advice.SPEC}
    terms = {"kind": "goal", "feedback": "feedback.txt", "acceptance": None, "write": None}
    goal = stack.run(shop, agents={role: answering(said[role]) for role in said}, **terms)
    stack.cleanup.callback(lambda: stack.client.reject(stack.client.contract(goal.proposed)))

    case = {"id": "planted", "goal": "2", "acceptance": ["2"], "write": ["a"], "tests": ["true"]}
    case |= {"change": {"a": "3"}, "expect": {"equals": {"verdict": "reject"}}}
    (tmp_path / "suite.yaml").write_text(json.dumps({"role": "review", "cases": [case]}))
    stack.configure(evals={"repeats": 1, "suite": str(tmp_path / "suite.yaml")})
    profile = {"backend": "command", "command": ["sh", "-c", ACCEPT], "version": "2.1"}
    lenient = stack.add("agents", profile)
    stack.remit("eval", lenient, "--yes", code=1)

    with browsing(stack, PHONE) as board:
        page = board.page
        card = board.visit("/goals").locator("section", has=page.locator(f"#goal-{goal.id}"))
        for text in (advice.SIGNAL.quote, "Build it", advice.CALL.success_signal, "Proposed"):
            expect(card).to_contain_text(text)
        card.get_by_role("link", name=advice.SPEC.name).click()
        expect(page.locator(".graph g")).to_have_count(2)
        page.get_by_role("link", name="Its goal").click()
        expect(board.answer("What exactly is being accepted?")).to_have_text("A proposal")

        expect(board.visit("/agents").get_by_label(lenient)).to_contain_text("command 2.1, with")
        page.locator(f"#profile-{lenient}").click()
        expect(page.locator("tr", has_text="review").first).to_contain_text("Failed")
        board.fits()
        page.get_by_role("link", name=lenient).click()
        page.get_by_text("1 case failed").click()
        expect(page.locator("#outcome li")).to_contain_text("planted")


def test_text_from_contracts_agents_diffs_and_logs_stays_text(stack, shop):
    hostile = f"{MARKUP} {{{{ 7*7 }}}} \u202e{'long' * 60}"
    (shop.path / "said").write_text(hostile)
    shop.commit({})
    review = returning(verdict="accept", risks=[MARKUP.replace("'", "")])
    script = f"cat said; {FIX}; cp said 'src/<b>.html'"
    status = stack.run(shop, script, review, title=hostile, goal=hostile, maintainer=MARKUP)

    with browsing(stack, PHONE) as board:
        page, shown = board.page, hostile.replace("\u202e", "\\u202e")
        expect(board.visit("/").locator(f"#listed-{status.id}")).to_contain_text(shown)
        main = board.visit(f"/contracts/{status.id}")
        for part in ("h1", "#terms", "#change"):
            expect(main.locator(part)).to_contain_text(shown)
        expect(main.locator("#evidence")).to_contain_text("<img src=x")
        expect(main.locator("#change")).to_contain_text("src/<b>.html")
        expect(main.locator("img, b")).to_have_count(0)
        main.locator(".timeline li", has_text="Candidate produced").get_by_text("Log").click()
        expect(page.locator("pre")).to_contain_text(shown)
        board.visit("/?q=%22%3E%3Cimg%20src%3Dx%3E")
        expect(page.locator("img")).to_have_count(0)


@pytest.mark.slow
def test_a_page_says_when_it_is_out_of_date_and_catches_up(stack, shop):
    contract = stack.propose(shop)
    with browsing(stack) as board:
        board.visit(f"/contracts/{contract.id}")
        stack.kill("gateway")
        expect(board.page.locator("#offline")).to_be_visible()
        stack.client.reject(contract)
        expect(board.answer("Why did it stop?")).to_have_text("It was rejected")
        expect(board.page.locator("#offline")).to_be_hidden()


@pytest.mark.slow
def test_no_click_is_lost_to_a_slow_script_or_to_an_update(stack, shop):
    contract = stack.propose(shop)
    with browsing(stack) as board:
        page, path = board.page, f"/contracts/{contract.id}"
        page.route("**/signing.js*", lambda route: (page.wait_for_timeout(1500), route.continue_()))
        page.goto(gateway_url(stack) + path, wait_until="commit")
        board.begin("Approve").get_by_role("button", name="Cancel").click()

        page.locator("#open-reject").hover()
        page.mouse.down()
        with page.expect_response(f"**{path}"):
            aside(stack.client.reject, contract)
        page.wait_for_timeout(500)  # Time enough to swap the button away, if the page would.
        page.mouse.up()
        expect(page.locator("dialog#reject")).to_be_visible()
        expect(board.answer("Why did it stop?")).to_have_text("It was rejected")


def test_the_spend_export_holds_no_formula(stack, shop):
    stack.configure(prices={"=1+1": {"input": 1, "output": 10}})
    model = stack.serve(models.ScriptedChat(lambda _: models.say("Hello.")))
    caller = Caller(stack, shop, model, name="=1+1")
    caller.call("/v1/chat/completions")
    until(lambda: caller.spend.settled_usd)
    sheet = http(stack).get("/spend.csv", headers=bearer(stack)).text
    (row,) = (row for row in csv.DictReader(sheet.splitlines()) if "1+1" in row["name"])
    assert (row["name"], Decimal(row["settled_usd"])) == ("'=1+1", caller.spend.settled_usd)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_a_person_watches_the_agent_tells_it_and_hears_why_it_stopped(stack, shop, size):
    blocked = json.dumps({"blocked": {"reason": MARKUP, "needs": ["README.md"]}})
    script = f"""
        echo {shlex.quote(MARKUP)}; printf 'right\\342\\200\\256left\\n'; echo {"x" * 300}
        until grep -q stop $REMIT_INBOX; do sleep 0.05; done; sed 's/^/Heard: /' $REMIT_INBOX
        echo {shlex.quote(blocked)} > $REMIT_OUTPUT
    """
    contract = stack.propose(shop, script)
    with browsing(stack, size) as board:
        page, steps = board.page, board.page.get_by_role("log")
        board.visit(f"/contracts/{contract.id}")
        page.evaluate("window.neverReloaded = true")
        expect(steps).to_be_hidden()
        aside(stack.client.approve, contract)
        expect(steps.locator(".is-message p")).to_have_text(
            [MARKUP, r"right\u{202e}left", "x" * 300]
        )
        board.fits()

        dialog = board.begin("Tell the agent")
        board.enrol(dialog)
        dialog.get_by_label("Your note").fill(f"See src/a.\n{MARKUP}")
        dialog.get_by_role("button", name="Sign and send").click()
        expect(page.locator("#notes")).to_contain_text("appended to the agent's $REMIT_INBOX")
        aside(stack.kill, "gateway")
        aside(stack.client.tell, contract, "Now stop.")

        expect(steps.locator("li").last).to_contain_text("stopped (blocked)")
        heard = ["Heard: See src/a.", f"Heard: {MARKUP}", "Heard: Now stop."]
        expect(steps.get_by_text("Heard: ")).to_have_text(heard)
        expect(steps.locator(".is-note")).to_have_count(2)
        expect(board.answer("Why did it stop?")).to_have_text("Its agent needs a person")
        expect(page.locator("#answer-it")).to_have_text(
            f"remit revise {contract.id} --write README.md"
        )
        expect(page.get_by_role("button", name="Tell the agent")).to_have_count(0)
        assert page.evaluate("window.neverReloaded && !document.querySelector('main img')")
        board.fits()
