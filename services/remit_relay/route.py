"""A checked call and its provider: everything that is decided before any money is held."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, partial
from types import SimpleNamespace

import aiohttp

from remit_config.config import Config
from remit_config.credentials import credential
from remit_config.errors import BadInput
from remit_config.providers import Provider
from remit_contracts.message import Envelope
from remit_contracts.messages import (
    BETA_HEADER,
    CUTS_HEADER,
    Ending,
    ModelBudget,
    ReservationRequest,
    Usage,
)
from remit_models.apis import APIS, CALLS
from remit_models.call import Call, NotAllowed
from remit_models.errors import cause_of
from remit_models.keys import PlaceholderKey, refuse_placeholder
from remit_models.meter import Meter
from remit_models.prices import ModelPricing
from remit_models.providers import LOOPBACK, is_local, key_headers, proxy_for, url_for
from remit_models.vendors import vendor_of
from remit_relay.refusal import Refusal

_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=30, sock_read=600)
# On a CPU, reading a long prompt can take this long before the first word.
_LOCAL_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=30, sock_read=3600)
_COUNT_TIMEOUT = aiohttp.ClientTimeout(total=15)
_MAX_CUTS = 9


def provider_session() -> aiohttp.ClientSession:
    """A request's `trace_request_ctx` must be its `Route`."""

    async def connected(_: object, context: SimpleNamespace, __: object) -> None:
        await context.trace_request_ctx.once_connected()

    tracing = aiohttp.TraceConfig()
    tracing.on_connection_create_end.append(connected)
    return aiohttp.ClientSession(
        trace_configs=[tracing],
        # aiohttp made its own context on import, before the operator's authority was added.
        connector=aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context()),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"Content-Type": "application/json"},
    )


class Route:
    def __init__(
        self, config: Config, budget: ModelBudget, path: str, body: bytes, sent: Mapping[str, str]
    ) -> None:
        """`body`, and the headers that it was `sent` with, are not trusted. Raises `Refusal`."""
        try:
            self.provider = provider = _provider(config, budget, CALLS[path])
            if api_key := credential(provider.api_key):
                refuse_placeholder(api_key, f"${provider.api_key}")
            self.pricing, self.secrets = (
                ModelPricing.of(config, budget.model, budget.provider),
                provider.secrets(),
            )
            self.call = CALLS[path](body, budget.model)
        except (BadInput, PlaceholderKey) as error:
            raise Refusal("configuration", f"The relay cannot call the model: {error}.") from None
        except NotAllowed as error:
            raise Refusal("request", f"The relay refused the call: {error}.") from None
        self.budget, self.provider_label = budget, f"The provider `{budget.provider}`"
        # Connecting can take longer than a yes lasts. If this raises, nothing is sent.
        self.once_connected: Callable[[], Awaitable[None]] = partial(asyncio.sleep, 0)
        self._betas, cuts = sent.get(BETA_HEADER, ""), sent.get(CUTS_HEADER, "0")
        self._cuts = int(cuts) if cuts in tuple("0123456789") else _MAX_CUTS
        headers = key_headers(provider, api_key) | self.call.headers(self._betas)
        headers |= provider.filled_headers()
        self._headers = {name.title(): value for name, value in headers.items()}
        slow = is_local(config, budget.provider) or provider.base_url.host in LOOPBACK
        self._timeout = _LOCAL_TIMEOUT if slow else _TIMEOUT

    @cached_property
    def settings(self) -> bytes:
        return self.call.settings(self.provider, self._betas)

    def output_cap(self, more_cuts: int = 0) -> int:
        cap = self.pricing.output_cap(self.budget.usd, self._cuts + more_cuts)
        return min(cap, self.call.output_tokens or cap)

    def reservation(self, call_id: str, lease: Envelope, input_tokens: int) -> ReservationRequest:
        input_usd, per_output = self.pricing.ceiling(input_tokens, long_cache=self.call.long_cache)
        output = self.output_cap()
        return ReservationRequest(
            call=call_id,
            lease=lease,
            input_tokens=input_tokens,
            input_usd=input_usd,
            output_tokens=output,
            least_output_tokens=min(output, self.call.least_output_tokens),
            usd_per_output_token=per_output,
            patient=False,
        )

    def metered(self, meter: Meter, usage: Usage) -> Ending:
        """Where the provider's bill and the price disagree, the higher counts."""
        if self.call.long_cache and not meter.tells_cache_time:
            usage = usage.model_copy(update={"cache_written_1h": usage.cache_written})
        usd = max(self.pricing.cost(usage), self.pricing.vendor.bill(meter.reported))
        return Ending(outcome="metered", usage=usage, usd=usd)

    async def send(
        self, providers: aiohttp.ClientSession, output_tokens: int
    ) -> aiohttp.ClientResponse:
        body = self.call.body(output_tokens, self.provider, self.pricing)
        return await self._post(providers, "", body, self._timeout)

    @property
    def has_counter(self) -> bool:
        if (exact := self.provider.exact_counter) is None:
            exact = self.provider.base_url.host == self.call.api.exact_counter_host
        return exact and self.call.count_path is not None

    async def recount(
        self, providers: aiohttp.ClientSession, wanted: ReservationRequest
    ) -> ReservationRequest:
        """The same request, with its input bounded by the provider's free counter if that helps.

        Raises `Refusal` if the counter is down, because a bound from bytes could exhaust the
        budget.
        """
        tokens = min(wanted.input_tokens, await self._count(providers) or wanted.input_tokens)
        return self.reservation(wanted.call, wanted.lease, tokens)

    async def _count(self, providers: aiohttp.ClientSession) -> int | None:
        path, body = self.call.count_path or "", self.call.count_body()
        try:
            async with await self._post(providers, path, body, _COUNT_TIMEOUT) as reply:
                if reply.status != 429 and reply.status < 500:
                    match reply.status, await reply.json(content_type=None):
                        case 200, {"input_tokens": int(counted)} if counted > 0:
                            return self.call.max_tokens_for_estimate(counted)
                    return None
                cause = f"it said {reply.status}"
        except ValueError:
            return None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = cause_of(error)
        raise Refusal("unavailable", f"{self.provider_label} could not count tokens: {cause}.")

    async def _post(
        self, providers: aiohttp.ClientSession, path: str, body: bytes, limit: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        return await providers.post(
            url_for(self.provider, self.call.path + path),
            data=body,
            headers=self._headers,
            proxy=proxy_for(self.provider.base_url),
            allow_redirects=False,
            timeout=limit,
            trace_request_ctx=self,
        )


def _provider(config: Config, budget: ModelBudget, kind: type[Call]) -> Provider:
    name = budget.provider
    provider = config.providers.get(name)
    if provider is None:
        raise BadInput(f"provider `{name}` is no longer in remit.yaml")
    # Otherwise an edit could send the prompts elsewhere, or make them look free.
    if budget.endpoint != config.endpoint(name, budget.model):
        raise BadInput(f"the address or price at `{name}` is not the one that was approved")
    if APIS[provider.api] is not kind.api:
        raise BadInput(
            f"provider `{name}` has `api: {provider.api}`, which does not serve {kind.path}"
        )
    if kind.path in vendor_of(provider).missing_paths:
        raise BadInput(f"provider `{name}` is {provider.served_by}, which has no {kind.path}")
    return provider
