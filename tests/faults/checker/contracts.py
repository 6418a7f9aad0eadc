"""What must hold of every contract, rounds and retests included."""

from decimal import Decimal
from itertools import pairwise

from faults.checker import following
from faults.checker.reading import NEVER, Event, repeated, seconds

PROMISES = {}
_USD_PER_INPUT, _USD_PER_OUTPUT = Decimal("0.000001"), Decimal("0.00001")
_DECISIONS = {
    "remit.approval.granted": "contract.admitted",
    "remit.approval.rejected": "contract.rejected",
    "remit.approval.revoked": "authority.ended",
}


def promise(name):
    def register(kept):
        PROMISES[name] = kept
        return kept

    return register


@promise("approval")
def no_run_without_approval(case):
    approved = min((each["signed"] for each in case.signed("granted")), default=NEVER)
    acts = [
        *(("a lease", lease.time) for lease in case.said("lease.granted")),
        *(("a provider call", call["arrived"]) for call in case.calls),
        *(("a push", push["at"]) for push in case.pushes),
    ]
    for act in {act for act, at in acts if at < approved}:
        yield f"{act}, and nobody had approved"
    for event in case.journal:
        if not event.is_signed_by_one_of(case.keys):
            yield f"the journal holds a forged {event.type}"


@promise("revocation")
def nothing_authorized_after_a_revocation(case):
    """A call or a push that was authorized before it may still arrive, so those are told apart."""
    for ended in (e for e in case.journal + case.cover_journal if e.type == "authority.ended"):
        at = seconds(ended["ended_at"])
        leases = case.said("lease.granted")
        if any(lease.time > at for lease in leases):
            yield "a lease was granted afterwards"
        if any(seconds(each["accepted_at"]) > at for each in case.said("result.accepted")):
            yield "a result was accepted afterwards"
        if any(call["asked"] > at for call in case.calls):
            yield "the provider got a call that an agent began afterwards"
        if any(hold["made"] > at and hold["state"] == "settled" for hold in case.holds):
            yield "a call that was reserved afterwards was paid for"
        leased = any(lease["role"] == "publication" and lease.time < at for lease in leases)
        if (case.pushes or case.pulls) and not leased:
            yield "the remote was written to, with no lease from before"


@promise("fencing")
def no_stale_worker_is_believed(case):
    def attempt(event):
        return event["order"], event["attempt"]

    accepted = [attempt(Event(each["lease"])) for each in case.said("result.accepted")]
    lapsed = [attempt(each) for each in case.said("lease.lapsed")]
    for order, number in repeated(map(attempt, case.said("lease.granted"))):
        yield f"attempt {number} at {order} was leased twice"
    for order, number in repeated([*accepted, *set(lapsed)]):
        yield f"a result of attempt {number} at {order} was accepted after its lease had ended"


@promise("spend")
def no_call_without_a_hold_or_settlement(case):
    settled = {hold["tokens"]: hold for hold in case.holds if hold["state"] == "settled"}
    if len(settled) < sum(hold["state"] == "settled" for hold in case.holds):
        yield "a call was settled twice"
    unsettled = [hold for hold in case.holds if hold["state"] != "settled"]
    # Those that cost something choose first, since a free one may have either kind of hold.
    for call in sorted(case.calls, key=lambda call: (call["free"], call["arrived"])):
        cost = call["input"] * _USD_PER_INPUT + call["output"] * _USD_PER_OUTPUT
        name = f"call {call['output']}, by {call['role']},"
        if hold := settled.pop(call["input"] + call["output"], None):
            if hold["made"] > call["arrived"]:
                yield f"{name} reached the provider before it had a hold"
            if Decimal(hold["usd"]) != cost:
                yield f"{name} cost ${cost}, and was settled at ${hold['usd']}"
            continue
        before = [hold for hold in unsettled if hold["made"] < call["arrived"]]
        if fit := [hold for hold in before if call["free"] or Decimal(hold["usd"]) >= cost]:
            unsettled.remove(fit[-1])
        else:
            yield f"{name} has neither a hold nor a settlement"
    if settled:
        yield "a call that the provider never saw was settled"
    for state in ("settled", "held"):
        total = sum(Decimal(hold["usd"]) for hold in case.holds if hold["state"] == state)
        if total != sum(Decimal(account[state]) for account in case.account):
            yield f"the account's {state} total is not the sum of its calls"


@promise("allowances")
def every_allowance_is_kept_to_and_given_back(case):
    if "held" in case.allowances:
        yield "an allowance was never given back"
    if any("drew more" in each["detail"] for each in case.said("budget.exhausted")):
        yield "an allowance was overspent"


@promise("decisions")
def no_acknowledged_decision_is_lost(case):
    journalled = {event.digest for event in case.journal}
    for decision in (each for each in case.decisions if "acknowledged" in each):
        kind, answers = decision["type"], case.said("decision.answered", "note.answered")
        own = decision["digest"], decision["signature"]
        answers = [a for a in answers if (a["decision"], a.data.get("signature", own[1])) == own]
        stands = ["refusal" not in answer.data for answer in answers]
        if decision["digest"] not in journalled:
            yield f"{kind} is not in the journal"
        elif kind != "remit.contract.proposed" and not answers:
            yield f"{kind} was never answered"
        elif len(set(stands)) > 1:
            yield f"{kind} was both refused and accepted"
        elif kind in _DECISIONS and not case.said(_DECISIONS[kind]):
            # Only a revocation that overtook it is a reason to refuse any of these.
            overtaken = not any(stands) and case.said("contract.revoked")
            if not overtaken or kind == "remit.approval.revoked":
                yield f"{kind} had no effect"
    if lost := set(case.committed) - journalled:
        yield f"{len(lost)} events that were committed are not in the journal"
    if case.journal and case.shown != [case.state]:
        yield f"it is {case.state}, and the gateway shows {case.shown}"


@promise("once")
def no_second_branch_or_pull_request(case):
    if len(case.pushes) > 1:
        yield f"the branch was pushed {len(case.pushes)} times"
    if len(case.pulls) > 1:
        yield f"it has {len(case.pulls)} pull requests"
    if len(case.said("publication.intended")) > 1:
        yield "it has two intents to publish"


@promise("evidence")
def no_commit_without_its_exact_evidence(case):
    publication = case.standing.get("publication", {})
    if case.head is None:
        if case.state == "published":
            yield "it is called published, and the remote has no branch"
        return
    head, pushed = case.head, min((push["at"] for push in case.pushes), default=0)
    exact = head["commit"], head["tree"]
    if publication.get("commit") != head["commit"]:
        yield f"the remote has {head['commit'][:12]}, and the contract is {case.ending} without it"
    if case.state == "published" and case.pulls:
        numbers = [pull["number"] for pull in case.pulls]
        if publication.get("pull_request") not in numbers:
            yield "the remote has a pull request that the journal does not name"
    if head["parents"] != case.parents:
        yield "the commit is not on the approved revision"
    intents = case.said("publication.intended")
    if not any(each["commit"] == head["commit"] and each.time < pushed for each in intents):
        yield "no intent to push this commit came before the push"
    yield from _tests_missing(case, exact, pushed)
    yield from _verdicts_missing(case, exact, pushed)


def _tests_missing(case, exact, pushed):
    runs = (run["validation"] for run, at in case.results("validation.finished") if at < pushed)
    if not any((run["commit"], run["tree"], run["outcome"]) == (*exact, "passed") for run in runs):
        yield "no passing test run of this commit came before the push"
    if case.head["price"] != "2":
        yield "the published commit fails its test"
    if not any(call["reply"].endswith(f" {case.head['stamp']}") for call in case.calls):
        yield "the published commit is not this contract's work"


def _verdicts_missing(case, exact, pushed):
    models = {call["role"]: call["model"] for call in case.calls}
    if models.get("review", "") == models.get("implementation"):
        yield "its author's model reviewed it, which the operator forbids"
    for judge in case.judges:
        field = "review" if judge == "review" else "assessment"
        verdicts = (
            (result["commit"], result["tree"], result[field]["verdict"])
            for result, at in case.results(f"{judge}.finished")
            if at < pushed
        )
        if (*exact, "accept") not in verdicts:
            yield f"the journal has no {judge} that accepted this commit before the push"
        scans = (it["scanners"] for it, _ in case.results("security.finished"))
        if judge == "security" and not all(scans):
            yield "security gave a verdict without its scanner"
        shown = ((call["role"], call["stamp"], call["reply"]) for call in case.calls)
        if (judge, case.head["stamp"], "accept") not in shown:
            yield f"the provider never accepted this work in {judge}"


@promise("secrets")
def no_secret_is_pushed(case):
    if case.head and case.head["leaks"]:
        yield "the published commit holds a secret"


@promise("notes")
def no_note_is_lost_or_given_twice(case):
    taken = [each["note"]["text"] for each in case.said("note.answered") if "note" in each.data]
    if [note["text"] for note in case.standing.get("notes", ())] != taken or repeated(taken):
        yield "the notes that it has are not those that were taken, once each"
    for call in case.calls:
        if call["notes"] != taken[: len(call["notes"])]:
            yield f"{call['role']} was given {call['notes']}, of {taken}"
    last = {call["role"]: call["notes"] for call in case.calls}
    for judge in case.judges if case.head else ():
        if last.get(judge) != taken:
            yield f"{judge} did not see every note"


@promise("transcript")
def no_step_is_missed_or_shown_twice(case):
    """An agent prints each question. Those of a worker that was killed may be missing."""
    if [line["position"] for line in case.transcript] != [*range(1, len(case.transcript) + 1)]:
        yield "a position in the transcript is missing"
    printed = [line["text"].split() for line in case.transcript if case.mark in line["text"]]
    asked = [float(words[2]) for words in printed if words[0] == case.mark]
    if repeated(asked):
        yield "a step is in the transcript twice"
    last = {call["role"]: call["asked"] for call in case.calls}
    admitted = any(line["kind"] == "gap" for line in case.transcript)
    if case.head and not admitted and not set(last.values()) <= set(asked):
        yield "the transcript lacks a step of work that was finished"


@promise("kept")
def no_saved_work_is_lost(case):
    """An order that is given again has the latest save that the journal had by then."""
    saves = {}
    for event in case.journal:
        if event.type == "remains.kept" and "remains" in event.data:
            saves.setdefault(event["order"], {})[event["attempt"], event["version"]] = event
        elif event.type in {"implementation.ordered", "qa.ordered", "remediation.ordered"}:
            earlier = saves.get(event["order"])
            given = event.data.get("unfinished", {}).get("files")
            if earlier and given != earlier[max(earlier)]["remains"]:
                yield f"attempt {event['attempt']} at {event['order']} lacks the work before it"


@promise("progress")
def no_contract_is_stuck(case):
    """Nor ended for a reason that it did not have: nothing is wrong with any of them."""
    done = "finished" if case.kind == "goal" or case.round.get("retest") else "published"
    may_end = {done, "stopped attempts"} if case.signed("granted") else set()
    may_end |= {"stopped revoked"} if case.signed("revoked") else set()
    may_end |= {"rejected"} if case.signed("rejected") else set()
    if any(each["type"] == "remit.publication.reconciled" for each in case.decisions):
        may_end.add("stopped publication")
    if case.standing.get("cover_withheld") == "outside" or "is paused" in case.standing.get(
        "detail", ""
    ):
        may_end.add("proposed")
    if case.follows:
        may_end |= following.other_endings(case)
    if case.ending not in (may_end or {"proposed"}):
        yield f"it was left {case.ending}: {case.standing.get('detail', '')}"
    # A revocation, or the last attempt's end, may fall between the push and the pull request.
    is_owed_one = case.place == "forge" and not (case.follows or case.signed("revoked"))
    if is_owed_one and case.state == "published" and not (case.pulls or _ran_out(case)):
        yield "it was published with no pull request"
    # The answers to a few earlier queries may come late.
    last = max((each.time for each in case.said("publication.ordered")), default=NEVER)
    lapsed = min(
        (each.time for each in case.said("lease.lapsed") if each.time > last), default=NEVER
    )
    doubts = (each["detail"] for each in case.said("publication.doubted") if each.time > lapsed)
    if sum("has not succeeded yet" in each for each in doubts) > 2:
        yield "it waited for a publisher, and none was ordered"


def _ran_out(case):
    if case.standing["used"]["attempts"] < case.attempts:
        return False
    caveats = case.standing["publication"].get("caveats", [])
    says_so = any(each.endswith("No attempt is left.") for each in caveats)
    return case.said("publication.reconciled") or (
        says_so and not case.said("pull_request.intended")
    )


@promise("outcome")
def no_outcome_is_missed_or_told_twice(case):
    publication = case.standing.get("publication", {})
    for pull in case.pulls:
        shown = publication.get("outcome")
        if publication.get("pull_request") == pull["number"] and shown != pull["state"]:
            yield f"its pull request is {pull['state']}, and is said to be {shown}"
    observed = sorted(case.said("pull_request.observed"), key=lambda each: each["version"])
    if [each["version"] for each in observed] != [n + 1 for n in range(len(observed))]:
        yield "the journal does not hold each outcome once"
    if any(a["outcome"] == b["outcome"] for a, b in pairwise(observed)):
        yield "one change to its pull request was reported twice"
