"""The contracts that schedules are played on."""

from datetime import timedelta
from functools import cache

from remit_contracts.state import Approval
from remit_record import ApprovedContract
from support.world import NOW, World, digest, goal_terms, task

# The rules carry signed envelopes and seldom open them, so one does for all.
ENVELOPE = World().admit()

_PLAN = [task("c", after=["a", "b"]), task("a", qa_write=["tests/"]), task("b", after=["a"])]
_FORGE = {"branch": "remit/it", "target": "main", "forge": {"kind": "gitea", "repository": 1}}
_TERMS = [
    {},
    {"publish": _FORGE},
    {"also": ["qa", "security"], "qa_write": ["tests/"], "scanners": {"lint": {"run": "lint"}}},
    {"environment": {"setup": ["make"]}, "known_failures": ["old"], "publish": _FORGE},
    {"tasks": _PLAN},
    {"tasks": _PLAN, "also": ["qa", "security"]},
    goal_terms(batches=2),
]
_LIMITS = [
    {},
    {"repairs": 4, "attempts": 6},
    {"repairs": 0, "attempts": 1},
    {"turns": 6},
    {"usd": "0.08"},
    {"tokens": 12_000},
    {"time": "20s"},
]
_EXPIRIES = [15, 3600, 3600, 3600, 3600, 3600]


def any_approved_contract(random):
    terms, limits = random.randrange(len(_TERMS)), random.randrange(len(_LIMITS))
    return _approved_contract(terms, limits, random.choice(_EXPIRIES))


@cache
def _approved_contract(terms, limits, seconds):
    judges = {"review", "security"} & {"review", *_TERMS[terms].get("also", ())}
    kept = {f"kept_for_{judge}": {"usd": "0.01", "tokens": 2200} for judge in judges}
    world = World(**_TERMS[terms], limits=_LIMITS[limits], **kept)
    expiry = NOW + timedelta(seconds=seconds)
    approval = Approval(approver="ada", admitted_at=NOW, expires_at=expiry, deadline=expiry)
    return ApprovedContract(
        world.contract, approval, digest("approval"), world.admit(), "proposer", ("approver",)
    )
