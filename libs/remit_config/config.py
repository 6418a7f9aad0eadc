"""remit.yaml: the operator's providers, prices, agent profiles and repositories."""

import hashlib
import re
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from remit_config.approvals import ApprovalRoute, ApprovalRule, same_repository
from remit_config.credentials import Variable
from remit_config.document import Document
from remit_config.errors import BadInput
from remit_config.evals import EvalPolicy
from remit_config.home import Home
from remit_config.locations import LocalPath, expanded, locate
from remit_config.providers import Provider
from remit_config.registries import PackageRegistry, Setup
from remit_config.repositories import Committer, RepositoryEntry
from remit_config.safeguards import RequirementRule, ScannerEntry
from remit_config.schedules import Schedule
from remit_contracts.contract import Contract
from remit_contracts.requirements import REQUIREMENTS
from remit_contracts.roles import AGENT_ROLES, Role
from remit_contracts.terms.agents import Agent, Endpoint, Price, Profile
from remit_contracts.terms.scanners import MAX_SCANNERS, Scanner
from remit_contracts.values import (
    Count,
    Duration,
    Line,
    Money,
    Name,
    StrictModel,
)


class Notifications(StrictModel):
    url: Variable
    """The variable that holds the webhook's URL."""
    remind_before: Duration = 86400
    """How long before a proposal expires to remind its approvers."""
    digest_hour: int = Field(default=7, ge=0, le=23)
    """The hour, in UTC, of the daily digest of standing approvals."""


class Config(StrictModel):
    providers: dict[Name, Provider] = Field(default_factory=dict)
    prices: dict[Line, Price] = Field(default_factory=dict)
    agents: dict[Name, Profile] = Field(default_factory=dict)
    repositories: dict[Name, RepositoryEntry] = Field(default_factory=dict)
    approvals: tuple[ApprovalRule, ...] = ()
    require: tuple[RequirementRule, ...] = ()
    scanners: dict[Name, ScannerEntry] = Field(default_factory=dict, max_length=MAX_SCANNERS)
    notifications: Notifications | None = None
    evals: EvalPolicy = EvalPolicy()
    usd_per_day: Money | None = None
    """A cap on all spend in each UTC day."""
    toolchains: tuple[LocalPath, ...] = ()
    """Host folders that sandboxes see read-only, each with its `bin` on `PATH`."""
    setup: Setup = Setup()
    registries: dict[Name, PackageRegistry] = Field(default_factory=dict)
    prompts: dict[Name, LocalPath] = Field(default_factory=dict)
    """For each role, a file that replaces its built-in prompt."""
    schedules: dict[Name, Schedule] = Field(default_factory=dict)
    concurrent_contracts: Count = Field(default=16, gt=0)
    """The most contracts that run at once."""
    retention: Duration = 30 * 86400
    """How long an ended contract's logs and sandboxes are kept."""
    branch_prefix: Line = "remit/"
    """Remit creates branches only under this prefix."""
    committer: Committer | None = None
    """`Name <address>` of the forge account that has Remit's signing key."""
    round_delay: Duration = Field(default=30, le=3600)
    """How long a followed pull request must be quiet before a round starts."""
    lease: Duration = Field(default=15, ge=2, le=600)
    """How long a worker may be silent before it loses its work."""
    stall: Duration = 15 * 60
    """How long an agent may go without calling its model before it is retried."""
    checkpoint: Duration = Field(default=30, ge=1)
    """How often an agent's files and conversation are saved, in case its worker dies."""
    workers: Count = Field(default=4, gt=0, le=1000)
    """How many jobs each worker replica runs at once."""

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Commenting out a section's last entry leaves its heading with no value."""
        sections = {
            name
            for name, field in cls.model_fields.items()
            if field.default_factory or isinstance(field.default, tuple | StrictModel)
        }
        return {k: v for k, v in fields.items() if v is not None or k not in sections}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, profile in self.agents.items():
            if profile.provider is not None and profile.provider not in self.providers:
                raise ValueError(f"agents.{name}.provider: add `{profile.provider}` to `providers`")
            if profile.provider and (
                objection := profile.objection_to(self.providers[profile.provider].api)
            ):
                raise ValueError(f"agents.{name}.{objection}")
        for role in self.prompts.keys() - set(AGENT_ROLES):
            raise ValueError(f"prompts.{role}: is not a role; use one of {', '.join(AGENT_ROLES)}")
        named = {
            **{f"approvals[{n}]": rule.repository for n, rule in enumerate(self.approvals)},
            **{f"require[{n}]": rule.repository for n, rule in enumerate(self.require)},
            **{f"scanners.{name}": entry.repository for name, entry in self.scanners.items()},
        }
        for place, repository in named.items():
            if repository and repository not in self.repositories:
                raise ValueError(f"{place}.repository: add `{repository}` to `repositories`")
        # The prefix must end in a slash, or `m` would match `main`.
        if not re.fullmatch(r"([\w-]+/)+", self.branch_prefix):
            raise ValueError("branch_prefix: must be a folder of branches, such as remit/")
        return self

    @model_validator(mode="after")
    def _check_schedules(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.eval and schedule.eval.profile not in self.agents:
                raise ValueError(
                    f"schedules.{name}.eval.profile: add `{schedule.eval.profile}` to `agents`"
                )
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Relative paths in the file start from its own folder."""
        document = Document.read(path, may_be_empty=True)
        config = document.parse(cls, folder=path.parent)
        for number, toolchain in enumerate(config.toolchains):
            for secret in config._secrets(Home(path.parent.resolve())):
                if secret.is_relative_to(toolchain) or toolchain.is_relative_to(secret):
                    problem = f"would show {secret} to agents; list a narrower folder"
                    raise document.problem(("toolchains", number), problem)
        return config

    def _secrets(self, home: Home) -> list[Path]:
        logins = (expanded(p.login) for p in self.agents.values() if p.login)
        keys = (entry.ssh_key for entry in self.repositories.values() if entry.ssh_key)
        apps = (entry.app.key for entry in self.repositories.values() if entry.app)
        own = (home.key_file().parent, home.stack, home.artifacts)
        # Toolchain paths are resolved, so these must be too.
        return [path.resolve() for path in (*own, *logins, *keys, *apps)]

    def url_of(self, repository: str, named_in: Path) -> str:
        """The URL for a name from `repositories`, a URL, or a path relative to `named_in`."""
        if entry := self.repositories.get(repository):
            return entry.url
        return locate(repository, named_in.absolute().parent)

    def repository(self, url: str) -> RepositoryEntry:
        """The first entry with exactly this URL, or else one with no settings."""
        listed = (entry for entry in self.repositories.values() if entry.url == url)
        return next(listed, None) or RepositoryEntry.model_construct(url=url)

    def committer_in(self, url: str) -> str | None:
        return self.repository(url).committer or self.committer

    def reading_with(self, token: str | None) -> Self:
        """The settings with intake's own token in place of the publisher's credentials."""
        own = {"token": token, "app": None}
        entries = {name: entry.model_copy(update=own) for name, entry in self.repositories.items()}
        return self.model_copy(update={"repositories": entries})

    def prompt(self, role: Role) -> bytes:
        """The operator's own prompt for a role, or else the built-in one."""
        if (file := self.prompts.get(role)) is None:
            return built_in_prompt(role)
        try:
            return file.read_text("utf-8-sig").encode()
        except (OSError, UnicodeError) as error:
            raise BadInput(f"{file}: the {role} prompt cannot be read as UTF-8: {error}") from None

    def prompt_digest(self, role: Role) -> str:
        return hashlib.sha256(self.prompt(role)).hexdigest()

    def profile(self, name: str) -> Profile:
        if name not in self.agents:
            known = ", ".join(self.agents) or "none"
            raise BadInput(f"`{name}` is not under `agents` in remit.yaml, which has: {known}")
        return self.agents[name]

    def agent(self, name: str, role: Role) -> Agent:
        """Pin the named profile for a role."""
        profile, prompt = self.profile(name), self.prompt_digest(role)
        endpoint = self.endpoint(profile.provider, profile.model)
        return Agent(name=name, profile=profile, endpoint=endpoint, prompt=prompt)

    def endpoint(self, provider: str | None, model: str | None) -> Endpoint | None:
        if (entry := self.providers.get(provider or "")) is None:
            return None
        return Endpoint(api=entry.api, url=str(entry.base_url), price=self.price(provider, model))

    def price(self, provider: str | None, model: str | None) -> Price | None:
        entry = self.providers.get(provider or "")
        return (entry.prices.get(model or "") if entry else None) or self.prices.get(model or "")

    def concurrent_contracts_in(self, url: str) -> int:
        own = (e.concurrent_contracts for e in self.repositories.values() if e.url == url)
        return min(filter(None, own), default=self.concurrent_contracts)

    def required_in(self, url: str) -> tuple[str, ...]:
        """Rules add up, so none can lift another."""
        rules = [rule for rule in self.require if self._is_for(rule.repository, url)]
        return tuple(name for name in REQUIREMENTS if any(getattr(rule, name) for rule in rules))

    def default_image_in(self, url: str) -> str | None:
        """A repository's own comes first."""
        rules = sorted(self.require, key=lambda rule: rule.repository is None)
        images = (rule.default_image for rule in rules if self._is_for(rule.repository, url))
        return next(filter(None, images), None)

    def scanners_for(self, url: str) -> dict[str, Scanner]:
        return {
            name: Scanner(run=entry.run, files=entry.files)
            for name, entry in self.scanners.items()
            if self._is_for(entry.repository, url)
        }

    def _is_for(self, repository: str | None, url: str) -> bool:
        return repository is None or same_repository(self.repositories[repository].url, url)

    def limited_to(self, reaches: Callable[[str], bool]) -> Self:
        """Without the other repositories, and what a proposer would be told of them."""
        kept = {name: entry for name, entry in self.repositories.items() if reaches(entry.url)}
        scanners = {n: it for n, it in self.scanners.items() if it.repository in {None, *kept}}
        rules = tuple(rule for rule in self.require if rule.repository in {None, *kept})
        narrower = {"repositories": kept, "scanners": scanners, "require": rules}
        return self.model_copy(update=narrower)

    def route(self, contract: Contract, proposer: str) -> ApprovalRoute:
        urls = {name: entry.url for name, entry in self.repositories.items()}
        return ApprovalRoute.of(self.approvals, urls, contract, proposer)


def built_in_prompt(role: Role) -> bytes:
    return files(__package__).joinpath(f"prompts/{role}.md").read_bytes()
