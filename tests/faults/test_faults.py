"""A short seeded batch, and what the checker says when that batch's evidence is made worse."""

import ast
import asyncio
import json
from base64 import b64encode
from copy import deepcopy
from pathlib import Path

import pytest

from faults import checker, rounds
from faults.evidence import gather
from faults.reviewers import Reviewer
from faults.rig import Rig
from faults.safeguards import until_tripped
from faults.tripwires import FOLLOWER

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def evidence(tmp_path_factory, gitea):
    async def batch():
        async with Rig.open(tmp_path_factory.mktemp("faults"), gitea=gitea) as rig:
            await rounds.play(rig, 1, faults=16, in_flight=4, seconds_apart=0.3, places=["plain"])
            await _kill_the_follower_as_it_starts_a_round(rig)
            return await gather(rig)

    return asyncio.run(batch())


async def _kill_the_follower_as_it_starts_a_round(rig):
    person = Reviewer(rig)
    assert await person.begin()
    charge = rig.wires.arm(FOLLOWER, at="after committing contract.proposed")
    await person.push()
    await person.ask()
    await until_tripped(charge)
    await rounds.settle(rig)


def test_a_seeded_batch_breaks_no_promise(evidence):
    assert list(map(str, checker.check(evidence))) == []
    assert len(evidence["faults"]) >= 16
    assert any(case.state == "published" for case in checker.cases(evidence))
    assert [case.state for case in checker.cases(evidence) if case.follows] == ["published"]


class Doctor:
    """A copy of the evidence, opened at a contract that was published, and at the followed one."""

    def __init__(self, evidence):
        self.evidence = deepcopy(evidence)
        states = (case.state for case in checker.cases(evidence))
        self.told = self.evidence["contracts"][list(states).index("published")]
        self.place, self.branch = self.evidence["places"]["plain"], self.told["branch"]
        self.head = self.place["branches"][self.branch]
        *_, self.original, self.round = self.evidence["contracts"]
        self.followed = self.original["followed"]
        self.asking, self.reply = self.followed["comments"]

    def forget(self, kind, told=None):
        journal = (told or self.told)["journal"]
        journal[:] = [each for each in journal if checker.Event(each).type != kind]

    def change(self, what, **fields):
        for each in self.told[what]:
            each.update(fields)

    def close_unseen(self):
        self.place["pulls"] = [{"number": None, "branch": self.branch, "state": "closed"}]

    def run_again(self, **changes):
        again = self.round | {"id": "again", "round": self.round["round"] | changes}
        self.evidence["contracts"].append(again)

    def revoke_at_the_start(self):
        proposal = checker.Event(self.original["journal"][0])
        body = proposal.body.replace(b"remit.contract.proposed", b"remit.contract.revoked")
        self.original["journal"].append(proposal.envelope | {"payload": b64encode(body)})

    def wait_for_nobody(self):
        data = {"detail": "It has not succeeded yet.", "order": "9-publication", "attempt": 1}
        for second, kind in enumerate(["lease.lapsed", *["publication.doubted"] * 3]):
            event = {"type": f"remit.{kind}", "time": f"2999-01-01T00:00:0{second}Z", "data": data}
            payload = b64encode(json.dumps(event).encode())
            self.told["journal"].append(self.told["journal"][0] | {"payload": payload})

    def forge(self):
        first, second, *_ = self.told["journal"]
        first["signatures"] = second["signatures"]


DOCTORED = {
    "nobody had approved": lambda d: d.told["decisions"].clear(),
    "holds a forged": Doctor.forge,
    "neither a hold nor a settlement": lambda d: d.told["holds"].clear(),
    "before it had a hold": lambda d: d.change("calls", arrived=0),
    "was settled at": lambda d: d.change("holds", usd="0"),
    "the provider never saw": lambda d: d.told["calls"].clear(),
    "not the sum of its calls": lambda d: d.change("account", settled="9"),
    "never given back": lambda d: d.told["allowances"].append("held"),
    "is not in the journal": lambda d: d.forget("approval.granted"),
    "was never answered": lambda d: d.forget("decision.answered"),
    "had no effect": lambda d: d.forget("contract.admitted"),
    "the gateway shows": lambda d: d.told.update(shown=["running"]),
    "pushed 2 times": lambda d: d.place["pushes"].extend(list(d.place["pushes"])),
    "2 pull requests": lambda d: d.place.update(pulls=[{"number": 1, "branch": d.branch}] * 2),
    "is said to be": Doctor.close_unseen,
    "is no contract's": lambda d: d.place["branches"].update({"remit/again": d.head}),
    "the remote has no branch": lambda d: d.place["branches"].clear(),
    "no passing test run": lambda d: d.head.update(tree="0" * 40),
    "has no review": lambda d: d.head.update(commit="0" * 40),
    "not on the approved revision": lambda d: d.head.update(parents=[]),
    "fails its test": lambda d: d.head.update(price="3"),
    "its author's model": lambda d: d.change("calls", model="priced"),
    "holds a secret": lambda d: d.head.update(leaks=True),
    "never accepted this work": lambda d: d.change("calls", stamp="another"),
    "no intent to push": lambda d: d.forget("publication.intended"),
    "was given ['note-x']": lambda d: d.change("calls", notes=["note-x"]),
    "in the transcript twice": lambda d: d.told["transcript"].extend(list(d.told["transcript"])),
    "lacks a step": lambda d: d.told["transcript"].clear(),
    "it was left": lambda d: d.forget("contract.closed"),
    "with no pull request": lambda d: d.evidence["places"]["forge"]["pulls"].clear(),
    "none was ordered": Doctor.wait_for_nobody,
    "both took up": Doctor.run_again,
    "ran at once": lambda d: d.run_again(answers=[]),
    "was posted twice": lambda d: d.followed["comments"].append(d.reply),
    "was answered twice": lambda d: d.followed["comments"].append(d.reply),
    "has no reply from": lambda d: d.followed["comments"].remove(d.reply),
    "names no round": lambda d: d.round["round"].update(answers=[]),
    "no round took up": lambda d: d.asking.update(id="comment-0"),
    "1 rounds started, of 0": lambda d: d.followed.update(rounds=0),
    "that was left": lambda d: d.followed.update(usd="0.01"),
    "a retest called the model": lambda d: d.round["round"].update(causes=[]),
    "started after the revocation": Doctor.revoke_at_the_start,
    "the branch has lost": lambda d: d.followed["history"].pop(d.round["parents"][0]),
    "should have ended": lambda d: d.evidence["places"]["forge"]["pulls"][0].update(state="merged"),
    "left unheard of": lambda d: d.forget("following.reported", d.original),
}


@pytest.mark.parametrize("finding", DOCTORED)
def test_the_checker_notices(evidence, finding):
    doctor = Doctor(evidence)
    DOCTORED[finding](doctor)
    assert any(finding in breach.detail for breach in checker.check(doctor.evidence))


def test_the_checker_imports_nothing_of_the_product_or_the_rig():
    files = Path(checker.__file__).parent.glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    outside = [name for name in modules if not name.startswith("faults.checker")]
    assert not [name for name in outside if name.startswith(("remit", "faults", "support"))]
