"""From an approved goal and its spec to the change that is then proposed."""

from remit_contracts.contract import MAX_CONTRACT_BYTES, Contract
from remit_contracts.parties import ADVISERS
from remit_contracts.recommendations import CeoCall, FeatureSpec


def feature_of(goal: Contract, call: CeoCall, spec: FeatureSpec) -> Contract:
    """It has the goal's source, environment, agents and limits. Raises ValueError."""
    tests = [spec.test_path]
    shared = {"qa_write": tests if goal.agents.qa else []}
    build = shared | {
        "id": "build",
        "goal": f"Write the feature in {spec.target_module}, and test it there.",
        "acceptance": [*goal.acceptance, *spec.acceptance],
        "write": [spec.target_module, *tests],
    }
    wire = shared | {
        "id": "wire",
        "after": ["build"],
        "goal": f"Call the feature from {spec.entry_point}, and test it through that entry point.",
        "acceptance": [f"A user can reach the feature: {spec.try_it}"],
        "write": [spec.entry_point, *tests],
        "tests": [spec.entry_check],
        "wiring": True,
    }
    fields = goal.model_dump(mode="json")
    origin = {"goal": goal.digest, "success_signal": call.success_signal, "try_it": spec.try_it}
    feature = Contract.model_validate(
        fields
        | dict.fromkeys(("acceptance", "write", "qa_write"), ())
        | {
            "kind": "change",
            "title": spec.name,
            "goal": spec.what,
            "tasks": [build, wire],
            "agents": fields["agents"] | dict.fromkeys(ADVISERS),
            "feedback": None,
            "origin": origin,
        }
    ).amended()
    if len(feature.canonical) > MAX_CONTRACT_BYTES:
        raise ValueError("the spec is too long for one contract")
    return feature
