"""The exact cost of a model's tokens, and the output cap for one reply."""

import re
import time
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import NamedTuple

import genai_prices
from genai_prices.types import ModelPrice, PriceCalculation, TieredPrices

from remit_config.config import Config
from remit_config.errors import BadInput
from remit_config.providers import VendorName
from remit_contracts.messages import Usage
from remit_contracts.terms.agents import Price
from remit_models.vendors import VENDORS, Reserved, Vendor

# A call of unknown cost keeps its whole hold. So a first attempt's output cap is only a share of
# the budget, between these limits.
_SHARE_OF_BUDGET = Decimal("0.1")
_FIRST_CAPS = (8_192, 32_768)
# A provider refuses a cap above its model's own. The first match counts.
_LONGEST_REPLIES = {
    r"gpt-[5-9](?!.*chat)": 128_000,
    r"o[134](?!-mini-2024|-preview)": 100_000,
    r"gpt-4\.1": 32_768,
    r"claude-3[-.]5": 8_192,
    r"claude-3-(?!7)": 4_096,
    r"claude-opus-4($|[-.](0|1|2025))": 32_000,
    r"claude-": 64_000,
    r"gemini-(1|2\.0)": 8_192,
    r"gemini-": 65_535,
}
_LONGEST_UNKNOWN_REPLY = 16_384
# Anthropic's surcharge for a workspace that keeps inference in one country.
_REGIONAL = {"us": Decimal("1.1")}

# Where the model that a price is `like` is looked for.
_MAKERS = ("openai", "anthropic", "google")


class Unpriced(BadInput):
    pass


class _Rates(NamedTuple):
    """What one more token of each kind adds. A cached token is counted as `input` too."""

    call: Decimal
    input: Decimal
    output: Decimal
    cached: Decimal
    cache_written: Decimal
    cache_written_1h: Decimal


class _PriceList:
    """The library is slow to add up a call, so each band's rates are read from it once.

    A band is a range of input sizes with the same prices. Within it, cost is linear.
    """

    def __init__(self, price: ModelPrice, times: Decimal) -> None:
        tiered = (each for each in vars(price).values() if isinstance(each, TieredPrices))
        self._price, self._times, self._rates = price, times, dict[int, _Rates]()
        self._bands = sorted({0, *(tier.start for each in tiered for tier in each.tiers)})

    def rates(self, input_tokens: int) -> _Rates:
        smallest = self._bands[max(bisect_left(self._bands, input_tokens) - 1, 0)] + 1
        if smallest not in self._rates:
            self._rates[smallest] = self._read(smallest)
        return self._rates[smallest]

    def _read(self, size: int) -> _Rates:
        def total(input_tokens: int = size, **counts: int) -> Decimal:
            usage = genai_prices.Usage(input_tokens=input_tokens, **counts)
            return self._price.calc_price(usage)["total_price"] * self._times

        call, plain, written = total(0), total(), total(cache_write_tokens=1)
        return _Rates(
            call=call,
            input=(plain - call) / size,
            output=total(output_tokens=1) - plain,
            cached=total(cache_read_tokens=1) - plain,
            cache_written=written - plain,
            cache_written_1h=total(cache_write_tokens=1, cache_write_1h_tokens=1) - written,
        )


@dataclass(frozen=True)
class ModelPricing:
    price: ModelPrice
    longest_reply: int
    vendor: Vendor
    # Set if the price is a published one, which is multiplied by `times`.
    listed: PriceCalculation | None = None
    times: Decimal = Decimal(1)
    _lists: dict[str | None, _PriceList] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def of(config: Config, model: str, provider: str | None = None) -> "ModelPricing":
        """The operator's price if there is one, else the published one. Raises `Unpriced`."""
        entry = config.providers.get(provider or "")
        vendor = entry.served_by if entry else None
        # A published price can change with the date or the hour.
        return _pricing(model, config.price(provider, model), vendor, minute=time.time() // 60)

    @cached_property
    def has_tiers(self) -> bool:
        variants = self.listed and self.listed.model.price_variants
        return any("service_tier" in variant.when for variant in variants or ())

    @cached_property
    def cheapest_token(self) -> Decimal:
        """The lowest non-zero price of a token, or 0 for a free model."""
        uses = (
            Usage(input=1, output=0),
            Usage(input=1, output=0, cached=1),
            Usage(input=0, output=1),
        )
        return min(filter(None, map(self.cost, uses)), default=Decimal(0))

    def cost(self, usage: Usage) -> Decimal:
        rates = self._rates(usage.input, usage.service_tier)
        total = (
            rates.call
            + usage.input * rates.input
            + usage.output * rates.output
            + usage.cached * rates.cached
            + usage.cache_written * rates.cache_written
            + usage.cache_written_1h * rates.cache_written_1h
        )
        return total * self._surcharges.get(usage.region or "", 1)

    def ceiling(self, input_tokens: int, *, long_cache: bool = False) -> tuple[Decimal, Decimal]:
        """The most that this much input can cost, and the price of each output token after it."""
        rates = self._rates(input_tokens)
        for_an_hour = rates.cache_written + rates.cache_written_1h if long_cache else 0
        if long_cache and self.listed and rates.cache_written:
            # Anthropic's is twice the input, and a reseller's list may leave that out.
            for_an_hour = max(for_an_hour, rates.input)
        dearest = rates.input + max(0, rates.cached, rates.cache_written, for_an_hour)
        surcharge = max(self._surcharges.values(), default=1)
        return (rates.call + input_tokens * dearest) * surcharge, rates.output * surcharge

    def reserved(self, image_tokens: int) -> Reserved:
        """At the prices for a short input, which no hold is below."""
        rates = self._rates(0)
        return Reserved(rates.input, rates.output, image_tokens * rates.input)

    def output_cap(self, budget: Decimal, cuts: int) -> int:
        """The cap doubles each time that the reply was cut."""
        least, most = _FIRST_CAPS
        per_token = self._rates(0).output
        share = int(budget * _SHARE_OF_BUDGET / per_token) if per_token else most
        return min(self.longest_reply, min(max(share, least), most) << cuts)

    def _rates(self, input_tokens: int, service_tier: str | None = None) -> _Rates:
        tier = service_tier if self.listed else None
        if tier not in self._lists:
            price = self.price
            if self.listed and tier:
                price = self.listed.model.get_prices(datetime.now(UTC), {"service_tier": tier})
            self._lists[tier] = _PriceList(price, self.times)
        return self._lists[tier].rates(input_tokens)

    @property
    def _surcharges(self) -> dict[str, Decimal]:
        return _REGIONAL if self.listed and self.listed.provider.id == "anthropic" else {}


@lru_cache(64)
def _pricing(model: str, own: Price | None, at: VendorName | None, minute: float) -> ModelPricing:
    vendor = VENDORS[at]
    if vendor.unbounded.search(model):
        raise Unpriced(
            f"model `{model}` may search, make media or call other models, so no hold can cover "
            "its cost; name a plain text model"
        )
    if own is None:
        if found := _published(model, vendor.price_lists, vendor, minute):
            return found
        how = "" if vendor.price_lists else f", such as `{model}: {{like: MODEL}}`"
        raise Unpriced(
            f"model `{model}` has no known price{f' at {at}' if at else ''}; "
            f"add it under its provider's `prices` in remit.yaml{how}{vendor.price_advice}"
        )
    if own.like is None:
        price = ModelPrice(
            input_mtok=own.input,
            cache_read_mtok=own.cached_input,
            cache_write_mtok=own.cache_write,
            cache_write_1h_mtok=own.cache_write_1h,
            output_mtok=own.output,
        )
        return ModelPricing(price, own.max_output_tokens or _longest_reply(model), vendor)
    if (like := _published(own.like, _MAKERS, vendor, minute)) is None:
        raise Unpriced(
            f"`{model}` is priced `like` another, and `{own.like}` has no published price"
        )
    longest = own.max_output_tokens or like.longest_reply
    return replace(like, longest_reply=longest, times=own.times or like.times)


def _published(
    model: str, publishers: tuple[str, ...], vendor: Vendor, minute: float
) -> ModelPricing | None:
    at, name = datetime.fromtimestamp(minute * 60, UTC), model.removeprefix("models/")
    for publisher in publishers:
        with suppress(LookupError):
            listed = genai_prices.calc_price(
                genai_prices.Usage(), name, provider_id=publisher, genai_request_timestamp=at
            )
            # A model that is sold by the hour or the character would look free.
            if listed.model_price.input_mtok and listed.model_price.output_mtok:
                return ModelPricing(listed.model_price, _longest_reply(model), vendor, listed)
    return None


def _longest_reply(model: str) -> int:
    name = model.rpartition("/")[2]
    known = (most for pattern, most in _LONGEST_REPLIES.items() if re.match(pattern, name))
    return next(known, _LONGEST_UNKNOWN_REPLY)
