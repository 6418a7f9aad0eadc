from decimal import Decimal

import pytest

from remit_config.config import Config
from remit_config.credentials import MissingCredential, credential
from remit_config.errors import BadInput
from remit_config.home import Home
from remit_config.policy import objection_to_branch
from remit_contracts.messages import Usage
from remit_models.prices import ModelPricing, Unpriced

PROVIDER = "providers:\n  p:\n    api: openai\n    base_url: https://models.example/v1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "remit.yaml").write_bytes(text.encode(encoding))
        return Config.read(tmp_path / "remit.yaml")

    return read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("provider: {}", ":1: provider: is not a known key; did you mean `providers`?"),
        (PROVIDER + "    apikey: $A", ":5: providers.p.apikey: is not a known key; did you mean"),
        (PROVIDER.replace("https://", ""), ":4: providers.p.base_url: is not a URL; write it"),
        ("agents: {a b: {backend: command, command: [x]}}", ":1: agents.a b: is not a name; use"),
        ("agents: {a: {backend: codex}}", ":1: agents.a: the codex backend needs a `provider`"),
        ("agents: {a: {backend: codex, provider: p, model: m}}", ": agents.a.provider: add `p`"),
        ("prices: {m: {input: -1, output: 1}}", ":1: prices.m.input: must be at least 0; raise"),
        (PROVIDER + "    api_key: $CLÉ", ":5: providers.p.api_key: must name a variable"),
        ("branch_prefix: m", ": branch_prefix: must be a folder of branches, such as remit/"),
        ("agents: {a: {command: [x, --tools=a,b]}}", ":1: agents.a.command[1]: ends at a comma"),
        ("agents: {a: {backend: command, command: x -y}}", ":1: agents.a.command: is text but"),
        ("lease: 1s", ":1: lease: must be at least 2s; raise it"),
        ("toolchains: [5]", ":1: toolchains[0]: is 5 but must be a path; put it in quotes"),
    ],
)
def test_a_mistake_is_named_with_its_file_field_and_fix(read, text, message):
    with pytest.raises(BadInput) as caught:
        read(text)
    assert f"remit.yaml{message}" in str(caught.value)


def test_settings_are_read_as_they_were_meant(read):
    config = read(
        PROVIDER.replace("openai", "OpenAI") + 'concurrent_contracts: "4"\nusd_per_day: $5'
    )
    assert config.providers["p"].api == "openai"
    assert (config.concurrent_contracts, config.usd_per_day) == (4, 5)


@pytest.mark.parametrize("lines", ["    api_key: sk-secret\n", "    api_key: sk-secret\n" * 2])
def test_a_pasted_secret_is_refused_and_not_repeated(read, lines):
    with pytest.raises(BadInput, match="api_key") as caught:
        read(PROVIDER + lines)
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same(read, encoding):
    assert read(PROVIDER.replace("\n", "\r\n"), encoding) == read(PROVIDER)


def test_paths_start_from_the_files_folder_and_urls_are_kept(read, tmp_path):
    config = read("repositories: {a: {url: shop, ssh_key: id}, b: {url: 'git@git.example:shop'}}")
    a, b = config.repositories.values()
    assert (a.url, a.ssh_key) == (str(tmp_path / "shop"), tmp_path / "id")
    assert b.url == "git@git.example:shop"


def test_a_toolchain_may_not_hold_a_login_that_is_behind_a_link(read, tmp_path):
    (tmp_path / "dotfiles").mkdir()
    (tmp_path / "codex").symlink_to("dotfiles")
    profile = f"backend: codex, model: m, metering: observed, login: {tmp_path}/codex/auth.json"
    with pytest.raises(BadInput, match=r"toolchains\[0\]: would show .*dotfiles/auth\.json"):
        read(f"agents: {{a: {{{profile}}}}}\ntoolchains: [codex]")


def test_a_toolchain_may_not_hold_keys_that_are_behind_a_link(read, tmp_path):
    (tmp_path / "tools/private").mkdir(parents=True)
    (tmp_path / "keys").symlink_to("tools/private")
    with pytest.raises(BadInput, match=r"toolchains\[0\]: would show .*tools/private"):
        read("toolchains: [tools]")


def test_a_tilde_that_names_no_user_is_part_of_the_name(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REMIT_HOME", "~no-such-user")
    monkeypatch.setenv("REMIT_KEY", "~key.pem")
    home = Home.current()
    assert (home.path, str(home.own_key)) == (tmp_path / "~no-such-user", "~key.pem")
    profile = "backend: codex, model: m, metering: observed, login: ~.codex/auth.json"
    config = read(f"agents: {{a: {{{profile}}}}}\ntoolchains: [~tools]")
    assert config.toolchains == (tmp_path / "~tools",)


def test_only_a_service_that_lacks_a_forges_token_asks_for_a_restart(monkeypatch):
    with pytest.raises(MissingCredential, match="in this shell; export it, then run this again"):
        credential("NO_SUCH_TOKEN", used_by_commands=True)
    monkeypatch.setenv("REMIT_KEY_FILE", "publisher.pem")
    with pytest.raises(MissingCredential, match="restart the stack"):
        credential("NO_SUCH_TOKEN", used_by_commands=True)


def test_a_credential_comes_from_the_variable_that_is_named(read, monkeypatch):
    variable = read(PROVIDER + "    api_key: ${MY_KEY}").providers["p"].api_key
    monkeypatch.setenv("MY_KEY", "value\n")
    assert credential(variable) == "value"
    monkeypatch.setenv("MY_KEY", "")
    with pytest.raises(MissingCredential, match="MY_KEY is not set; export it"):
        credential(variable)
    monkeypatch.setenv("REMIT_URL", "https://remit.example.com")
    with pytest.raises(MissingCredential, match="export it, then run this again"):
        credential(variable)


@pytest.mark.parametrize("branch", ["main", "remit", "remit-x/a", "x/remit/a"])
def test_a_branch_outside_the_prefix_is_refused(branch):
    assert f"use remit/{branch}" in objection_to_branch(branch, Config())
    assert objection_to_branch(f"remit/{branch}", Config()) is None


def pricing(**price):
    return ModelPricing.of(Config(prices={"gpt-5": price}), "gpt-5")


@pytest.mark.parametrize(
    ("price", "usd"),
    [
        ({"input": "1.25", "cached_input": "0.125", "output": 10}, "0.0018"),
        ({"input": "1.25", "output": 10}, "0.00225"),
        ({"input": "1.25", "cached_input": 0, "output": 10}, "0.00175"),
        ({"input": 0, "output": 0}, "0"),
    ],
)
def test_the_operators_price_is_applied_exactly(price, usd):
    usage = Usage(input=1000, cached=400, cache_written=100, output=100)
    assert pricing(**price).cost(usage) == Decimal(usd)


@pytest.mark.parametrize("tokens", [2000, 500_000])
@pytest.mark.parametrize("model", ["gpt-5.5", "dear-cache"])
def test_no_usage_costs_more_than_its_ceiling(model, tokens):
    config = Config(prices={"dear-cache": {"input": 1, "cached_input": 3, "output": 2}})
    priced = ModelPricing.of(config, model)
    for_input, per_output = priced.ceiling(tokens)
    for kind in ({}, {"cached": tokens}, {"cached": 9, "cache_written": tokens - 9}):
        cost = priced.cost(Usage(input=tokens, output=999, **kind))
        assert 0 < cost <= for_input + 999 * per_output


def test_a_model_without_a_price_is_refused():
    with pytest.raises(Unpriced, match="add it under its provider's `prices`"):
        ModelPricing.of(Config(), "my-model")


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "agents:\n#  a: {}\nproviders:\n"])
def test_a_file_or_a_section_with_nothing_in_it_is_the_default(read, text):
    assert read(text) == Config()
