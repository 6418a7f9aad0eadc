"""A shared stack's settings, as far as a proposer may take the gateway's word for them."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from remit_config.config import Config
from remit_contracts.api import SHARED_OF_A_PROVIDER, SHARED_OF_A_REPOSITORY, SharedSettings
from remit_contracts.roles import Role

# A shared stack gives out no credential, so a proposer reads its forges with a token of their own.
FORGE_TOKEN = "REMIT_FORGE_TOKEN"


def narrowed(shared: SharedSettings, folder: Path) -> Config:
    prompts = {role: folder / f"own-{Role(role)}.md" for role in shared.prompts}
    for role, file in prompts.items():
        file.write_bytes(shared.prompts[role].encode())
    # The gateway must not get to name any of this user's secrets or files.
    config = shared.config
    sections = {"providers", "prices", "agents", "repositories", "registries", "evals"}
    _keep(config, {*sections, "scanners", "require", "branch_prefix"})
    for registry in config.get("registries", {}).values():
        _keep(registry, {"kind", "url"})
    _keep(config["evals"], {"repeats", "image"})
    for provider in config["providers"].values():
        _keep(provider, SHARED_OF_A_PROVIDER)
    for entry in config["repositories"].values():
        _keep(entry, SHARED_OF_A_REPOSITORY)
        if "forge" in entry:
            entry["token"] = f"${FORGE_TOKEN}"
    return Config.model_validate(config | {"prompts": prompts})


def _keep(fields: dict[str, Any], names: Collection[str]) -> None:
    for name in fields.keys() - names:
        del fields[name]
