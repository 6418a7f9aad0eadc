import pytest

from remit_config.terms import rows
from support.world import contract, digest, goal_terms

IMAGE = f"python@sha256:{digest('image')}"


@pytest.mark.parametrize("terms", [{}, goal_terms()], ids=["change", "goal"])
def test_an_approver_sees_where_the_agents_run(terms):
    assert dict(rows(contract(**terms, environment={"image": IMAGE})))["Runs in"] == IMAGE
    assert "not pinned" in dict(rows(contract(**terms)))["Runs in"]
