"""Checks that a provider accepts a key and has a model. None of these calls runs a model."""

import difflib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

import aiohttp

from remit_config.config import Config
from remit_config.credentials import credential
from remit_config.providers import Provider
from remit_contracts.terms.agents import Profile
from remit_contracts.values import dollars
from remit_doctor.errors import Unchecked, Unhealthy
from remit_models.apis import APIS
from remit_models.errors import cause_of, error_message
from remit_models.failures import is_bad_key
from remit_models.prices import ModelPricing
from remit_models.providers import key_headers, proxy_for, url_for

_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=15)
_MAX_BYTES = 16 * 2**20
_LIST = "/v1/models"
# Azure's current API lists the models that could be deployed. Only this one lists deployments.
_DEPLOYMENTS = "/deployments?api-version=2022-12-01"
# At OpenRouter these only order a model's hosts.
_ROUTING = re.compile(r":(nitro|floor|exacto)$")
# OpenAI, LiteLLM and AWS say this when a key may call a model but not this route.
_ONLY_THIS_ROUTE = re.compile(
    "missing scopes|not allowed to call this route|missing authentication token", re.IGNORECASE
)
_NO_CREDIT = re.compile("credit balance|exceeded your current quota", re.IGNORECASE)


@dataclass(frozen=True)
class _Reply:
    path: str
    status: int
    fields: dict[str, Any]
    message: str

    def entries(self) -> dict[str, dict[str, Any]]:
        """By id. Gemini puts `models/` before each, and takes a name without it."""
        entries = self.fields.get("data") if self.status == 200 else None
        return {
            entry["id"].removeprefix("models/"): entry
            for entry in (entries if isinstance(entries, list) else ())
            if isinstance(entry, dict) and isinstance(entry.get("id"), str)
        }

    @property
    def summary(self) -> str:
        return f"answered {self.status}: {self.message}".removesuffix(": ")

    def lacks(self, model: str) -> bool:
        """Whether this is a 404 for the model. A 404 for the route may name the model too."""
        named = model in self.message and "models/" not in self.message
        return self.status == 404 and named and "error" in self.fields


async def check_provider(config: Config, profile: Profile) -> str:
    """For a profile that has one. Raises as `check_model` does, or `Unpriced`."""
    name, model = profile.provider or "", profile.model or ""
    pricing = ModelPricing.of(config, model, name)
    if profile.backend == "codex" and "/v1/responses" in pricing.vendor.missing_paths:
        raise Unhealthy(f"{name} has no Responses API, which Codex needs; use another backend")
    return await check_model(name, config.providers[name], model, pricing)


async def check_model(
    name: str, provider: Provider, model: str, pricing: ModelPricing | None = None
) -> str:
    """Raises `Unhealthy`, `Unchecked` or `MissingCredential`."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), timeout=_TIMEOUT) as http:
        probe = _Probe(http, name, provider, model)
        if provider.served_by == "openrouter":
            await probe.check_hosts(pricing)
        elif provider.served_by == "azure" and provider.api == "openai":
            await probe.check_deployment(pricing)
        # LiteLLM counts tokens for any name, with a tokenizer of its own.
        elif provider.served_by == "litellm" or not await probe.try_free_call():
            await probe.check_list()
    return f"{name} has {model}{', and takes its key' if provider.variables else ''}"


@dataclass(frozen=True)
class _Probe:
    http: aiohttp.ClientSession
    name: str
    provider: Provider
    model: str

    async def try_free_call(self) -> bool:
        """Whether the API's own free call proved both the key and the model."""
        if (probe := APIS[self.provider.api].probe(self.model)) is None:
            return False
        path, asked, proof = probe
        reply = await self._ask(path, asked)
        if reply.lacks(self.model):
            raise Unhealthy(f"{self.name} has no model {self.model}; it {reply.summary}")
        return reply.status == 200 and proof in reply.fields

    async def check_deployment(self, pricing: ModelPricing | None) -> None:
        if (reply := await self._ask(_LIST)).status != 200:
            raise Unchecked(f"could not check {self.model}: {self.name} {reply.summary}")
        key = {"Api-Key": credential(self.provider.api_key) or ""}
        reply = await self._send(_DEPLOYMENTS, None, key | self.provider.filled_headers())
        if reply.status != 200:
            raise Unchecked(f"{self.name} takes its key, but does not list its deployments")
        if self.model not in (listed := reply.entries()):
            others = self._message(", ".join(listed).encode()) or "none"
            raise Unhealthy(f"{self.name} has no deployment {self.model}; it has {others}")
        runs, priced = str(listed[self.model].get("model")), pricing and pricing.listed
        if priced and not priced.model.is_match(runs):
            raise Unhealthy(
                f"{self.model} at {self.name} runs {self._message(runs.encode())}, "
                f"and is priced like {priced.model.id}"
            )

    async def check_hosts(self, pricing: ModelPricing | None) -> None:
        """OpenRouter lists models without a key, and calls only a host within the price."""
        match (reply := await self._ask("/v1/key")).fields:
            case {"data": {"limit_remaining": int(left) | float(left)}} if left <= 0:
                raise Unhealthy(f"the key for {self.name} has used up its credit limit")
        if reply.status != 200:
            raise Unchecked(f"could not check the key: {self.name} {reply.summary}")
        reply = await self._ask(f"{_LIST}/{quote(_ROUTING.sub('', self.model))}/endpoints")
        if reply.status == 404:
            raise Unhealthy(f"{self.name} has no model {self.model}")
        try:
            asked = [each["pricing"] for each in reply.fields["data"]["endpoints"]]
            prices = [(Decimal(each["prompt"]), Decimal(each["completion"])) for each in asked]
        except (KeyError, TypeError, ArithmeticError):
            raise Unchecked(f"could not check {self.model}: {self.name} {reply.summary}") from None
        if not prices:
            raise Unhealthy(f"no host at {self.name} serves {self.model}")
        most = pricing and pricing.reserved(0)
        if most and not any(i <= most.input and o <= most.output for i, o in prices):
            least_input, least_output = (dollars(usd * 10**6) for usd in min(prices))
            raise Unhealthy(
                f"every host of {self.model} at {self.name} asks more than its price; "
                f"under `providers.{self.name}.prices`, give it "
                f"{{input: {least_input}, output: {least_output}}}"
            )

    async def check_list(self) -> None:
        reply = await self._ask(_LIST)
        listed = reply.entries()
        is_llama_cpp = any(entry.get("owned_by") == "llamacpp" for entry in listed.values())
        # With one model, llama.cpp accepts any name. In router mode, its entries have a status.
        takes_any = is_llama_cpp and not any("status" in entry for entry in listed.values())
        if self.model.removeprefix("models/") not in listed and not takes_any:
            await self._look_up(reply, list(listed))
        # llama.cpp lists its models without a key, but needs one to show its settings.
        if is_llama_cpp:
            reply = await self._ask("/props")
        if self.provider.variables and reply.status == 200:
            anonymous = await self._send(reply.path, None, key_headers(self.provider, None))
            if anonymous.status == 200:
                raise Unchecked(
                    f"{self.name} has {self.model}; it also answers without a key, "
                    "so its key could not be checked"
                )

    async def _look_up(self, listing: _Reply, names: list[str]) -> None:
        """Ask for the model by name. A list may omit aliases, and a gateway may have no list."""
        reply = await self._ask(f"{_LIST}/{quote(self.model, safe='')}")
        if reply.status == 200 and "id" in reply.fields:
            return
        if not reply.lacks(self.model):
            unchecked = f"could not check {self.model} at {self.name}"
            if not names:
                why = "held no models" if listing.status == 200 else listing.summary
                raise Unchecked(f"{unchecked}: {url_for(self.provider, _LIST)} {why}")
            if self._may_be_unlisted(names) or reply.status == 429 or reply.status >= 500:
                raise Unchecked(
                    f"{unchecked}: the name is not in its list, which may be incomplete"
                )
        said = f"; it {reply.summary}" if reply.lacks(self.model) else ""
        nearest = ", ".join(difflib.get_close_matches(self.model, names, cutoff=0))
        others = f"; it lists {self._message(nearest.encode())}" if names else ""
        raise Unhealthy(f"{self.name} has no model {self.model}{others}{said}")

    def _may_be_unlisted(self, names: list[str]) -> bool:
        """Lists omit wildcard matches and variants such as `model:free`."""
        is_variant = self.model.rpartition(":")[0] in names
        return is_variant or any(fnmatchcase(self.model, name) for name in names)

    async def _ask(self, path: str, body: object = None) -> _Reply:
        """Raises `Unhealthy` for an error that every call would get."""
        provider = self.provider
        headers = key_headers(provider, credential(provider.api_key)) | provider.filled_headers()
        reply = await self._send(path, body, headers)
        refused = reply.status in {401, 403} or (reply.status == 400 and is_bad_key(reply.message))
        if refused and not _ONLY_THIS_ROUTE.search(reply.message):
            fix = "" if self.provider.variables else "; it has no `api_key` in remit.yaml"
            raise Unhealthy(f"{self.name} {reply.summary}{fix}")
        if reply.status == 407:
            raise Unhealthy(f"the proxy for {self.name} {reply.summary}")
        if reply.status == 402 or (reply.status != 200 and _NO_CREDIT.search(reply.message)):
            raise Unhealthy(f"{self.name} {reply.summary}")
        return reply

    async def _send(self, path: str, body: object, headers: dict[str, str]) -> _Reply:
        provider = self.provider
        if not all(value.isprintable() for value in headers.values()):
            raise Unhealthy(
                f"a key or a header for {self.name} contains a line break or control character"
            )
        try:
            async with self.http.request(
                "GET" if body is None else "POST",
                url_for(provider, path),
                json=body,
                headers=headers,
                proxy=proxy_for(provider.base_url),
                allow_redirects=False,
            ) as answer:
                content = b""
                while len(content) < _MAX_BYTES and (chunk := await answer.content.readany()):
                    content += chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unhealthy(f"{self.name} cannot be reached: {cause_of(error)}") from None
        # A redirect to any other path may be a gateway's answer to a route that it lacks.
        if (moved := answer.headers.get("Location", "")).endswith(path.removeprefix("/v1")):
            where = self._message(moved.encode(errors="replace"))
            raise Unhealthy(
                f"{self.name} redirects to {where}; a key is never forwarded, so fix `base_url`"
            )
        fields = None
        with suppress(ValueError, RecursionError):
            fields = json.loads(content)
        known = fields if isinstance(fields, dict) else {}
        return _Reply(path, answer.status, known, self._message(content))

    def _message(self, content: bytes) -> str:
        return error_message(content, self.provider.secrets())
