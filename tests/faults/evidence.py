"""Gathers, as plain JSON, what the services recorded and what the world saw."""

import asyncio
import json
from collections import defaultdict

_TABLES = {
    "journal": "SELECT contract, envelope::json FROM remit_controller.journal ORDER BY position",
    "holds": """SELECT contract, json_build_object('state', state, 'usd', usd::text,
                       'tokens', tokens, 'made', extract(epoch FROM made_at))
                FROM remit_ledger.holds WHERE NOT is_allowance ORDER BY made_at""",
    "allowances": "SELECT contract, to_json(state) FROM remit_ledger.holds WHERE is_allowance",
    "account": """SELECT contract, json_build_object('settled', settled_usd::text,
                         'held', held_usd::text) FROM remit_ledger.accounts""",
    "shown": "SELECT contract, to_json(state) FROM remit_gateway.contracts",
    "transcript": "SELECT contract, line FROM remit_gateway.transcript_lines ORDER BY position",
}
# Not by `digest`, which for an approver's event also names the signer.
_COMMITTED = """SELECT split_part(subject, '.', 4), to_json(encode(sha256(body), 'hex'))
                FROM remit_{}.outbox"""


async def gather(rig):
    queries = {"committed": " UNION ALL ".join(map(_COMMITTED.format, rig.services)), **_TABLES}
    tables = {name: defaultdict(list) for name in queries}
    for name, sql in queries.items():
        for contract, row in await rig.query(sql):
            tables[name][contract].append(json.loads(row))
    places = {
        name: {
            "pushes": place.pushes(),
            "pulls": await asyncio.to_thread(place.pulls),
            "branches": await asyncio.to_thread(place.branches),
        }
        for name, place in rig.places.items()
    }
    contracts = [
        {
            "id": errand.contract.id,
            "mark": errand.mark,
            "kind": errand.contract.kind,
            "place": errand.place,
            "branch": errand.contract.publish.branch,
            "target": errand.contract.publish.target,
            "parents": list(errand.contract.source.parents),
            "attempts": errand.contract.limits.attempts,
            "round": _as_a_round(errand.contract),
            "followed": await asyncio.to_thread(_as_followed, rig, errand, places),
            "judges": ["review", "security"] if errand.contract.agents.security else ["review"],
            "decisions": errand.decisions,
            "under": errand.under and errand.under.contract.id,
            "calls": rig.provider.calls[errand.mark],
            **{name: rows[errand.contract.id] for name, rows in tables.items()},
        }
        for errand in (*rig.people.errands, *await rig.rounds())
    ]
    # Proposed by a schedule or a goal, and approved by nobody.
    asked_for = {contract["id"] for contract in contracts}
    others = {id_: events for id_, events in tables["journal"].items() if id_ not in asked_for}
    keys = [key["public_key"] for key in json.loads(rig.home.trust_file.read_bytes())["keys"]]
    found = {"keys": keys, "contracts": contracts, "places": places, "crashes": rig.crashes()}
    return found | {
        "others": others,
        "standings": {
            each.contract.id: {
                "decisions": each.decisions,
                "total": each.contract.cover.total.model_dump(mode="json"),
            }
            for each in rig.people.standings
        },
        "faults": sorted(rig.faults),
        "points": sorted(rig.wires.seen()),
    }


def _as_a_round(contract):
    if not contract.is_round:
        return {}
    taken = contract.follows.model_dump(mode="json", include={"answers", "causes", "retest"})
    return {"answers": [], "causes": []} | taken | {"usd": str(contract.limits.usd)}


def _as_followed(rig, errand, places):
    if not (follow := errand.contract.follow):
        return None
    forge, branch = rig.places[errand.place], errand.contract.publish.branch
    pulls = [pull for pull in places[errand.place]["pulls"] if pull["branch"] == branch]
    return {
        "rounds": follow.rounds,
        "usd": str(follow.usd),
        "acts": errand.acts,
        "comments": [each for pull in pulls for each in forge.comments(pull["number"])],
        "history": forge.history(branch),
    }
