"""Which errors are worth another attempt."""

import pytest

from remit_sandbox import CallerSilent, SandboxDied, SandboxUnavailable
from remit_worker.worker import _as_failure


@pytest.mark.parametrize(
    ("error", "failure"),
    [(SandboxDied, "crashed"), (CallerSilent, "crashed"), (SandboxUnavailable, "environment")],
)
def test_only_a_host_that_can_make_no_sandbox_stops_the_contract(error, failure):
    assert _as_failure(error("why")).failure == failure
