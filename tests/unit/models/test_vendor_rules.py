"""What follows from a provider's vendor before any call is made, and what its replies mean."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from multidict import CIMultiDict

from remit.profiles import default_token_limit
from remit_config.config import Config
from remit_config.providers import Provider
from remit_contracts.messages import ModelBudget, Usage
from remit_models import failures
from remit_models.apis import CALLS
from remit_models.call import NotAllowed
from remit_models.prices import ModelPricing, Unpriced
from remit_models.providers import concurrency, key_headers
from remit_relay.route import Route

AZURE = "https://acme.openai.azure.com/openai/v1/"
ROUTER = "https://openrouter.ai/api/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"
ELSEWHERE = "https://models.example/v1"
SONNET = "anthropic/claude-sonnet-4.5"
HELLO = [{"role": "user", "content": "Hello."}]


def settings(url, model, price=None, **provider):
    return Config(
        providers={"p": {"api": "openai", "base_url": url} | provider},
        prices={model: price} if price else {},
    )


def pricing(url, model, price=None):
    return ModelPricing.of(settings(url, model, price), model, "p")


@pytest.mark.parametrize(
    ("url", "vendor"),
    [
        (AZURE, "azure"),
        ("https://acme.services.ai.azure.com/openai/v1", "azure"),
        ("https://eu.openrouter.ai/api/v1", "openrouter"),
        (GEMINI, "gemini"),
        ("https://gpu.westus.cloudapp.azure.com/v1", None),
        ("https://notopenrouter.ai/v1", None),
    ],
)
def test_a_vendor_is_known_by_its_host(url, vendor):
    assert Provider(api="openai", base_url=url).served_by == vendor


@pytest.mark.parametrize("path", ["", "/openai/deployments/team-coder"])
def test_azures_other_addresses_get_the_right_one(path):
    with pytest.raises(ValueError, match=f"must be {AZURE[:-1]}"):
        Provider(api="openai", base_url=f"https://acme.openai.azure.com{path}")


@pytest.mark.parametrize(
    ("url", "model"),
    [
        (ELSEWHERE, "claude-sonnet-4-5:online"),
        (ROUTER, f"{SONNET}:online"),
        (ROUTER, f"{SONNET}@preset/research"),
        (ROUTER, "openrouter/auto"),
        (ROUTER, "perplexity/sonar"),
        (GEMINI, "gemini-2.5-flash-image"),
    ],
)
def test_a_model_whose_cost_has_no_bound_is_refused_at_any_price(url, model):
    with pytest.raises(Unpriced, match="no hold can cover"):
        pricing(url, model, {"input": 1, "output": 1})


@pytest.mark.parametrize(("url", "model"), [(AZURE, "gpt-5.5"), (ELSEWHERE, SONNET)])
def test_a_published_price_counts_only_where_it_was_published(url, model):
    with pytest.raises(Unpriced, match="no known price"):
        pricing(url, model)


def test_an_azure_deployment_is_asked_for_its_surcharge_too():
    with pytest.raises(Unpriced, match=r"like: MODEL\}`.*Data Zone.*`times`"):
        pricing(AZURE, "gpt-5.5")


def test_a_providers_own_price_comes_first_and_changes_nothing_at_another():
    own = {"gpt-5.5": {"input": 0, "output": 0}}
    before = settings("https://api.openai.com/v1", "gpt-5.5")
    providers = before.providers | {"az": {"api": "openai", "base_url": AZURE, "prices": own}}
    after = Config(providers=providers)
    both = Config(providers=providers, prices={"gpt-5.5": {"input": 1, "output": 1}})

    def cost(config, provider):
        return ModelPricing.of(config, "gpt-5.5", provider).cost(Usage(input=1000, output=0))

    assert (cost(after, "az"), cost(after, "p")) == (0, Decimal("0.005"))
    assert (cost(both, "az"), cost(both, "p")) == (0, Decimal("0.001"))
    assert after.endpoint("p", "gpt-5.5") == before.endpoint("p", "gpt-5.5")
    assert after.endpoint("az", "gpt-5.5").price.input == 0


def test_openrouter_takes_a_makers_own_name_for_a_model_at_the_makers_price():
    assert pricing(ROUTER, "gpt-5.5").reserved(0) == pricing(ROUTER, "openai/gpt-5.5").reserved(0)


def test_a_token_limit_follows_the_price_at_the_profiles_own_provider():
    urls = {"azure": AZURE, "own": ELSEWHERE}
    config = Config(
        providers={name: {"api": "openai", "base_url": url} for name, url in urls.items()},
        agents={name: {"backend": "codex", "provider": name, "model": "gpt-5.5"} for name in urls},
    )
    assert default_token_limit(Decimal(50), [config.agents["own"]], config) == 200_000_000


def test_a_price_like_a_models_has_its_long_context_rates_and_its_longest_reply():
    own, listed = (
        pricing(AZURE, "d", {"like": "gpt-5.5", "times": "1.1"}),
        pricing(ELSEWHERE, "gpt-5.5"),
    )
    for tokens in (1000, 300_000):
        usage = Usage(input=tokens, output=7, cached=5)
        assert own.cost(usage) == listed.cost(usage) * Decimal("1.1")
    assert own.longest_reply == 128_000
    with pytest.raises(Unpriced, match="`gpt-0` has no published price"):
        pricing(AZURE, "d", {"like": "gpt-0"})


@pytest.mark.parametrize(
    "price", [{"like": "gpt-5.5", "input": 1}, {"input": 1}, {"input": 1, "output": 1, "times": 2}]
)
def test_a_price_is_given_one_way(price):
    with pytest.raises(ValueError, match="`like`"):
        Config(prices={"m": price})


def route(path, fields, url=ROUTER, model=SONNET, **provider):
    config, where = settings(url, model, **provider), {"provider": "p", "model": model}
    budget = ModelBudget(**where, endpoint=config.endpoint(**where), usd=5, tokens=10**7)
    return Route(config, budget, path, json.dumps({"model": model} | fields).encode(), {})


@pytest.mark.parametrize(
    ("path", "fields", "api"),
    [
        ("/v1/responses", {"input": "Hello."}, "openai"),
        ("/v1/messages", {"messages": HELLO}, "anthropic"),
    ],
)
def test_openrouter_is_held_to_the_price_in_each_of_its_apis(path, fields, api):
    checked = route(path, fields, api=api)
    sent = json.loads(checked.call.body(99, checked.provider, checked.pricing))
    most = sent["provider"]["max_price"]
    assert (most["prompt"], most["completion"], most["request"]) == ("3.00", "15.00", "0.00")
    headers = key_headers(checked.provider, "k")
    assert (headers["Authorization"], "X-Api-Key" in headers) == ("Bearer k", False)


def test_gemini_is_not_sent_openais_name_for_the_standard_tier():
    checked = route("/v1/chat/completions", {"messages": HELLO}, GEMINI, "gemini-4-argon")
    assert checked.pricing.has_tiers
    assert b"service_tier" not in checked.call.body(99, checked.provider, checked.pricing)


def metered(checked, *events):
    meter = checked.call.meter("text/event-stream")
    meter.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return meter


def test_a_cache_mark_for_an_hour_is_held_and_booked_as_one_in_a_chat():
    mark = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    fields = {"messages": [{"role": "user", "content": [mark]}]}
    routed = route("/v1/chat/completions", fields)
    assert routed.pricing.ceiling(10**5, long_cache=routed.call.long_cache)[0] == Decimal("0.6")
    checked = route("/v1/chat/completions", fields, ELSEWHERE, "claude-sonnet-4-5")
    counts = {"prompt_tokens": 10**5, "completion_tokens": 0}
    counts["prompt_tokens_details"] = {"cache_write_tokens": 10**5}
    meter = metered(checked, {"choices": [], "usage": counts})
    assert checked.metered(meter, meter.usage).usd == Decimal("0.6")


@pytest.mark.parametrize(("cost", "usd"), [(0.5, "0.5"), (0, "0.000018"), ("9", "0.000018")])
def test_openrouters_responses_end_in_its_own_way_and_its_bill_counts(cost, usd):
    checked = route("/v1/responses", {"input": "Hello."})
    usage = {"input_tokens": 1, "output_tokens": 1, "cost": cost}
    meter = metered(checked, {"type": "response.done", "response": {"usage": usage}})
    assert (meter.whole, checked.metered(meter, meter.usage).usd) == (True, Decimal(usd))


def test_openrouters_exact_error_type_outranks_the_code_beside_it():
    failed = {"error": {"code": "server_error"}, "error_type": "authentication"}
    checked = route("/v1/responses", {"input": "Hello."})
    meter = metered(checked, {"type": "response.failed", "response": failed})
    failure = failures.of_event(meter.error, begun=meter.begun)
    assert (failure.remedy, failure.free) == ("settings", True)


@pytest.mark.parametrize(
    ("status", "error", "headers", "meaning"),
    [
        (400, {"code": "content_filter"}, {}, ("none", False, None)),
        (402, {"code": 402}, {"Retry-After": "3"}, ("wait", True, 3)),
        (429, {"message": "limit: 15, m\nPlease retry in 28.5s."}, {}, ("wait", True, 28.5)),
        (400, {"message": "No connected db."}, {}, ("settings", True, None)),
    ],
)
def test_each_refusal_has_its_remedy(status, error, headers, meaning):
    failure = failures.of_status(status, error, CIMultiDict(headers), datetime.now(UTC))
    assert (failure.remedy, failure.free, failure.retry_after) == meaning


def test_reasoning_and_tools_carry_nothing_else_through_a_gateway():
    image = {"type": "image", "source": {"type": "url", "url": "https://images.example/a.png"}}
    said = {"role": "assistant", "thinking_blocks": [image]}
    with pytest.raises(NotAllowed, match="`image` is not allowed"):
        CALLS["/v1/chat/completions"](json.dumps({"model": "m", "messages": [said]}).encode(), "m")
    tools = [{"type": "function", "googleSearch": {}}]
    checked = route("/v1/chat/completions", {"messages": HELLO, "tools": tools})
    assert checked.call.fields["tools"] == [{"type": "function"}]


def test_a_hosted_model_is_not_called_one_at_a_time_for_the_local_backend():
    agents = {"a": {"backend": "local", "provider": "p", "model": "gemini-3.5-flash"}}
    config = Config(providers={"p": {"api": "openai", "base_url": GEMINI}}, agents=agents)
    assert concurrency(config, "p") is None
    assert ModelPricing.of(config, "gemini-3.5-flash", "p").longest_reply == 65_535
