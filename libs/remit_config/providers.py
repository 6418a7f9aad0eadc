"""An entry under `providers` in remit.yaml."""

import re
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from remit_config.credentials import Variable, credential, variable_in
from remit_contracts.terms.agents import ApiName, Price
from remit_contracts.values import (
    Count,
    Line,
    PlainUrl,
    StrictModel,
)

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$")]
# The relay sets these, because they frame the request or can change its price.
_RESERVED_HEADERS = re.compile(
    r"host|connection|content-.*|.*-encoding|(x-)?anthropic-(beta|version)", re.IGNORECASE
)
_SECRET_HEADERS = re.compile(r".*(auth|key|token|secret|cookie).*", re.IGNORECASE)

# Each has a row in remit_models.vendors.
VendorName = Literal["azure", "gemini", "litellm", "openrouter", "vllm"]
# The hosts that each is known by, and where OpenAI's API is on them.
_HOSTED: dict[VendorName, tuple[str, str]] = {
    "azure": (r".+\.(openai|services\.ai|cognitiveservices)\.azure\.(com|us|cn)", "/openai/v1"),
    "gemini": (r"generativelanguage\.googleapis\.com", "/v1beta/openai"),
    "openrouter": (r"(.+\.)?openrouter\.ai", "/api/v1"),
}


@lru_cache(256)
def _vendor_at(host: str) -> VendorName | None:
    return next((n for n, (hosts, _) in _HOSTED.items() if re.fullmatch(hosts, host)), None)


class Provider(StrictModel):
    api: ApiName
    """The provider's API."""
    base_url: PlainUrl
    """The provider's address."""
    vendor: VendorName | None = None
    """Whose service it is. By default, Azure, Gemini and OpenRouter are known by their hosts."""
    api_key: Variable | None = None
    """The variable that holds its key, as `$NAME`."""
    concurrency: Count | None = Field(default=None, gt=0, le=100_000)
    """The most calls at once, across all relays. By default, 1 if local, else no limit."""
    headers: dict[HeaderName, Line] = Field(default_factory=dict)
    """Extra headers for each call. Give a secret value as `$NAME`."""
    exact_counter: bool | None = None
    """Whether its token counter matches its bills. By default, only at OpenAI and Anthropic."""
    prices: dict[Line, Price] = Field(default_factory=dict)
    """Prices at this provider alone. They come before the file's own `prices`."""

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if _RESERVED_HEADERS.fullmatch(name):
                raise ValueError(f"`{name}` is set by the relay; remove it")
            if _SECRET_HEADERS.fullmatch(name) and not variable_in(value):
                raise ValueError(f"`{name}` must name a variable, such as $MY_TOKEN")
        return headers

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.api == "openai" and (vendor := self._vendor_at_host):
            path = _HOSTED[vendor][1]
            if not (self.base_url.path or "").rstrip("/").endswith(path):
                raise ValueError(f"`base_url` must be https://{self.base_url.host}{path}")
        return self

    @property
    def _vendor_at_host(self) -> VendorName | None:
        return _vendor_at((self.base_url.host or "").rstrip("."))

    @property
    def served_by(self) -> VendorName | None:
        return self.vendor or self._vendor_at_host

    @property
    def variables(self) -> list[str]:
        """The variables that hold its secrets."""
        return list(filter(None, (self.api_key, *map(variable_in, self.headers.values()))))

    def secrets(self) -> list[str]:
        """Raises `MissingCredential`."""
        return list(filter(None, map(credential, self.variables)))

    def filled_headers(self) -> dict[str, str]:
        """The headers, with variables replaced by their values. Raises `MissingCredential`."""
        return {name: credential(variable_in(v)) or v for name, v in self.headers.items()}
