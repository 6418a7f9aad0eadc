"""The real agents, the relay and the real LiteLLM, in front of a simulated Bedrock.

`make test-litellm` runs this file, which is too slow for CI.
"""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml
from anyio.from_thread import start_blocking_portal

from remit_config.config import Config
from remit_doctor.errors import Unhealthy
from remit_doctor.providers import check_provider
from remit_models.prices import ModelPricing
from support import provider
from support.litellm_proxy import BIN, caged, example, litellm
from support.provider import (
    by_role,
    cut,
    overload,
    overrun,
    rate_limit,
    result,
    say,
    server_error,
    shell,
    think,
    use,
    working,
)
from support.provider.bedrock import ACCESS_KEY, MODEL_ID, Bedrock
from support.stack import FIX, PROVIDER_KEY, outcome

MODEL = "claude-sonnet-4-5"
SCRIPT = by_role(
    implementation=working(
        [think(200), shell("ls")], shell(FIX), result(summary="Done.", checks=[])
    ),
    review=working(result(verdict="accept", findings=[], risks=[], task=None)),
)


@asynccontextmanager
async def _both():
    async with Bedrock(SCRIPT) as bedrock, litellm(bedrock, ACCESS_KEY, PROVIDER_KEY) as proxy:
        yield bedrock, proxy.base_url


@pytest.fixture(scope="module")
def running():
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(_both()) as both:
        yield both
    assert both[0].strays == []


@pytest.fixture
def bedrock(running):
    for kept in (running[0].bill, running[0].met, running[0].requests):
        kept.clear()
    running[0].faults = {}
    return running[0]


@pytest.fixture
def settings(running):
    text = example("# remit.yaml, for LiteLLM").replace("$LITELLM_KEY", "$KEY")
    return yaml.safe_load(text.replace("http://localhost:4000", running[1]))


def config_of(settings):
    other = {"other": {"input": 1, "output": 1}}
    return Config.model_validate(settings | {"prices": other})


def run(stack, shop, settings, name):
    stack.configure(**{part: stack.config[part] | added for part, added in settings.items()})
    status = stack.run(shop, agents={"implementation": name, "review": name})
    assert outcome(status) == "published", status.detail
    return status


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_contract_is_booked_at_what_bedrock_bills(stack, shop, bedrock, settings, name):
    faults = [rate_limit(), overload(), rate_limit(at="start"), overrun()]
    bedrock.fail(*faults)
    spend = run(stack, shop, settings, name).spend
    assert (spend.settled_usd, spend.held_usd, bedrock.met) == (bedrock.usd(), 0, faults)
    # The relay's cap reaches the model, and is raised once a reply has hit it.
    caps = [asked["max_tokens"] for asked in bedrock.requests]
    pricing = ModelPricing.of(config_of(settings), MODEL, settings["agents"][name]["provider"])
    assert caps[3] == pricing.output_cap(5, 0) < caps[4]


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_each_try_that_breaks_keeps_a_hold_of_its_own(stack, shop, bedrock, settings, name):
    """Left to itself, LiteLLM would try again after the 500, and report only the last try."""
    bedrock.fail(server_error(), cut())
    status = run(stack, shop, settings, name)
    assert len(stack.calls(status, "lost")) == 2
    assert status.spend.settled_usd == bedrock.usd()
    assert status.spend.held_usd > bedrock.usd(reported=False) > 0


@pytest.mark.parametrize("name", ["claude", "codex"])
async def test_the_doctor_checks_the_name_and_the_key(bedrock, settings, name, monkeypatch):
    config = config_of(settings)
    profile = config.agents[name]
    monkeypatch.setenv("KEY", PROVIDER_KEY)
    assert "and takes its key" in await check_provider(config, profile)
    with pytest.raises(Unhealthy, match="has no model other"):
        await check_provider(config, profile.model_copy(update={"model": "other"}))
    monkeypatch.setenv("KEY", "sk-another-made-up-key")
    with pytest.raises(Unhealthy, match="answered 4"):
        await check_provider(config, profile)
    assert bedrock.bill == []


async def test_awss_own_client_reads_the_simulator(running, tmp_path):
    """That includes whatever LiteLLM has sent to `Converse` so far."""
    invoke = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 99}
    invoke |= {"messages": [{"role": "user", "content": "Hello."}]}
    converse = {"modelId": MODEL_ID, "messages": [{"role": "user", "content": [{"text": "Hi."}]}]}
    asked = [invoke, converse, invoke, converse, *running[0].conversations]
    (file := tmp_path / "asked.json").write_text(json.dumps(asked))
    reader = (BIN / "python", "-I", Path(provider.__file__).with_name("read_with_boto.py"))
    answer = [think(5), say("Hello."), use("look", at="it")]
    faults = {3: rate_limit(), 4: server_error("output")}
    async with (
        Bedrock(lambda _: answer, faults=faults) as bedrock,
        caged(bedrock, ACCESS_KEY, "", *reader, MODEL_ID, file) as client,
    ):
        printed, _ = await client.process.communicate()
    invoked, conversed, throttled, broken, *rest = map(json.loads, printed.splitlines())
    assert (invoked[0]["type"], invoked[-1]["type"]) == ("message_start", "message_stop")
    assert conversed[-1]["metadata"]["usage"]["outputTokens"] == bedrock.bill[1].usage.output_tokens
    deltas = [e["contentBlockDelta"]["delta"] for e in conversed if "contentBlockDelta" in e]
    assert {name for delta in deltas for name in delta} == {"reasoningContent", "text", "toolUse"}
    assert (throttled, broken) == ("ThrottlingException", "internalServerException")
    assert [list(events[-1]) for events in rest] == [["metadata"]] * (len(asked) - 4)
