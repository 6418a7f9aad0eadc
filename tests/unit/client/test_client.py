"""What the client makes of a gateway's answers. The gateway is a stand-in that is never called."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from remit import Client, Refused
from remit_cli.commands import board
from remit_config.config import Config
from remit_contracts.api import SharedSettings
from remit_contracts.state import State
from remit_gateway import operations
from remit_record import Key
from support.following import followed, granting
from support.standing import standing
from support.world import PROFILE, TRUST, digest


@pytest.fixture
def client():
    with Client("http://gateway.invalid", Key("user")) as made:
        yield made


@pytest.mark.parametrize("scheme", ["https", "HTTPS"])
def test_a_certificate_is_checked_however_the_scheme_is_spelt(scheme):
    with Client(f"{scheme}://gateway.invalid", Key("user")) as client:
        context = client._gateway._http._transport._pool._ssl_context
    assert context.verify_mode is ssl.CERT_REQUIRED


async def test_a_gateway_can_name_none_of_a_proposers_files_or_secrets(client, tmp_path):
    fields = {
        "providers": {
            "openai": {"api": "openai", "base_url": "https://x.invalid", "api_key": "$A"}
            | {"vendor": "litellm", "prices": {"own": {"input": 3, "output": 4}}}
        },
        "agents": {"codex": PROFILE},
        "prices": {"my-model": {"input": 1, "cached_input": 1, "output": 2}},
        "repositories": {"shop": {"url": "https://x.invalid/shop.git", "token": "$B"}},
        "evals": {"repeats": 2, "suite": "/private"},
        "toolchains": ["/private"],
        "setup": {"ca_bundle": "/private"},
        "branch_prefix": "bots/",
    }
    honest = await operations.settings(
        TRUST.keys[0], SimpleNamespace(config=Config.model_validate(fields))
    )
    for shared in honest, SharedSettings(config=fields, prompts={}):
        client._gateway.get = lambda _, shared=shared: shared.model_dump_json()
        taken = client.settings(tmp_path)
        assert taken == Config.model_validate(honest.config)
        assert taken.providers["openai"].served_by == "litellm"
        assert taken.price("openai", "own").input == 3
        assert "/private" not in taken.model_dump_json()


def refusing(client, becomes):
    def status(state):
        named = digest("open")
        return SimpleNamespace(id=named[:12], digest=named, state=state, revoked=False)

    answer = SimpleNamespace(answer=SimpleNamespace(refusal="no"))
    client._gateway.publish = lambda *_, **__: answer
    client._unended = lambda: [status(State.RUNNING)]
    client._until = lambda *_: status(becomes)
    return client


def test_the_emergency_stop_fails_if_a_refused_contract_goes_on(client):
    with pytest.raises(Refused, match="is not stopped: the decision was refused: no"):
        refusing(client, becomes=State.RUNNING).revoke_all()


def test_the_emergency_stop_passes_over_what_was_rejected_meanwhile(client):
    assert refusing(client, becomes=State.REJECTED).revoke_all() == []


def test_a_token_is_printed_alone_or_as_json(client, monkeypatch, capsys):
    client.access_token = lambda: "a.b.c"
    monkeypatch.setattr(Client, "default", lambda: client)
    board.token()
    assert capsys.readouterr().out == "a.b.c\n"
    board.token(as_json=True)
    assert json.loads(capsys.readouterr().out) == {"token": "a.b.c"}


@pytest.mark.parametrize(
    ("terms", "lasts", "hours"),
    [
        (followed(), None, (8, 8 + 7 * 24)),
        (followed(), timedelta(hours=2), (2, 2)),
        (followed(follow=None), None, (8, 8)),
        (granting(), None, (8, 8)),
        (standing(followed(), exact=True), None, (8, 8 + 7 * 24)),
        (standing(followed(follow={"for": "90d"}), exact=True), None, (8, 90 * 24)),
    ],
)
def test_by_default_an_approval_lasts_longer_for_rounds_alone(client, terms, lasts, hours):
    client.decide = lambda _, decision, __: decision
    signed, now = client.approve(terms, lasts), datetime.now(UTC)
    ends = signed.work_ends_at, signed.expires_at
    assert tuple(round((end - now) / timedelta(hours=1)) for end in ends) == hours
