"""The ports, passwords and credentials that each process of the local stack gets."""

import json
import os
import random
import secrets
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from remit_config.config import Config
from remit_config.home import Home, write_private
from remit_config.redaction import fingerprints
from remit_contracts.roles import AUTHORS, SERVICES, WORKER, Party
from remit_service import Settings, provision
from remit_service.permissions import OPERATOR
from remit_stack.local.processes import Program
from remit_stack.local.servers import HOST
from remit_stack.local.workflow import GivenWorkflows

FINGERPRINTS_FILE = "fingerprints.txt"
_FILE = "wiring.json"
_LISTENERS = ("nats", "postgres", Party.RELAY, Party.GATEWAY, *(f"{s}.monitor" for s in SERVICES))
# How to find programs and reach the network. No other variable is inherited.
_INHERITED = (
    *("PATH", "HOME", "LANG", "TMPDIR", "DOCKER_HOST", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"),
    *("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_CERTIFICATE", "OTEL_RESOURCE_ATTRIBUTES"),
    *("OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG", "OTEL_BSP_SCHEDULE_DELAY"),
)
# Below the range for outgoing connections, so none takes a port while its service restarts.
_PORTS = range(20_000, 32_000)
# A port looks free until its service starts, and some start only on demand. So each is claimed
# with an abstract socket of its name, which the kernel frees however this process ends.
_claims: dict[int, socket.socket] = {}


@dataclass(frozen=True)
class StackConfig:
    home: Home
    ports: dict[str, int]
    bus_passwords: dict[str, str]
    database_passwords: dict[str, str]

    @classmethod
    def fresh(cls, home: Home) -> Self:
        """The passwords of earlier runs, and their ports where those are still free."""
        users = (provision.SETUP, OPERATOR, *SERVICES)
        stored = json.loads(file.read_bytes()) if (file := home.stack / _FILE).exists() else {}
        kept = {
            name: {user: secrets.token_hex(24) for user in users} | stored.get(name, {})
            for name in ("bus_passwords", "database_passwords")
        }
        # Ports must be stable: outside systems' URLs name them, and a browser stores its key by
        # port.
        config = cls(home, choose_ports(_LISTENERS, stored.get("ports", {})), **kept)
        config.save()
        return config

    def save(self) -> None:
        fields = {name: value for name, value in vars(self).items() if name != "home"}
        write_private(self.home.stack / _FILE, json.dumps(fields, indent=2))

    @classmethod
    def read(cls, home: Home) -> Self:
        return cls(home, **json.loads((home.stack / _FILE).read_bytes()))

    def nats_url(self, user: str) -> str:
        return f"nats://{user}:{self.bus_passwords[user]}@{HOST}:{self.ports['nats']}"

    def database_url(self, user: str) -> str:
        login = user if user == provision.SETUP else provision.login(Party(user))
        password, port = self.database_passwords[user], self.ports["postgres"]
        return f"postgresql://{login}:{password}@{HOST}:{port}/postgres?sslmode=disable"

    def http_url(self, service: Party) -> str:
        return f"http://{HOST}:{self.ports[service]}"

    def settings(self, service: Party) -> Settings:
        return Settings(
            nats_url=self.nats_url(service),
            database_url=self.database_url(service),
            key_file=self.home.key_file(service),
            trust_file=self.home.trust_file,
            config_file=self.home.config_file,
            fingerprints_file=self.home.stack / FINGERPRINTS_FILE,
            artifacts=self.home.artifacts,
            work=self.home.path / "work" / service,
            sources=self.home.sources,
            relay_url=self.http_url(Party.RELAY),
            port=self.ports.get(service, 0),
            monitor_port=self.ports[f"{service}.monitor"],
            # The whole stack stops together, so a long job would have nobody to report to.
            drain_seconds=2,
        )

    def save_fingerprints(self, config: Config, workflows: GivenWorkflows | None) -> None:
        values = (os.environ.get(name, "").strip() for _, name in credentials(config, workflows))
        write_private(self.home.stack / FINGERPRINTS_FILE, fingerprints(values))

    def program(self, service: Party, config: Config, workflows: GivenWorkflows | None) -> Program:
        """For the fork server, which needs no `argv`."""
        named = workflows.variables.get(service, ()) if workflows else ()
        names = (*credentials_of(service, config), *named)
        env = inherited() | {name: os.environ[name] for name in names if name in os.environ}
        env |= workflows.environment(service) if workflows else {}
        env |= self.settings(service).environment() | {"REMIT_HOME": str(self.home.path)}
        return Program(service, (), env)


def inherited() -> dict[str, str]:
    """The variables that every service gets."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def credentials_of(service: Party, config: Config) -> list[str]:
    """The variables that remit.yaml names, each for the one service that may hold it."""
    named: dict[Party, list[str | None]] = {
        Party.RELAY: [
            name for provider in config.providers.values() for name in provider.variables
        ],
        Party.INTAKE: [schedule.clone_token for schedule in config.schedules.values()],
        Party.PUBLISHER: [entry.token for entry in config.repositories.values()],
        Party.GATEWAY: [entry.webhook_secret for entry in config.repositories.values()],
        Party.GOVERNANCE: [config.notifications.url if config.notifications else None],
    }
    # Their proxies add these outside the sandbox.
    for installer in (Party.VALIDATOR, *(WORKER[role] for role in AUTHORS)):
        named[installer] = [registry.token for registry in config.registries.values()]
    return [name for name in named.get(service, []) if name]


def credentials(config: Config, workflows: GivenWorkflows | None) -> list[tuple[Party, str]]:
    """Every variable that holds a secret, with its service."""
    named = [(service, name) for service in Party for name in credentials_of(service, config)]
    given = workflows.variables.items() if workflows else ()
    return named + [(service, name) for service, names in given for name in names]


def choose_ports(names: Iterable[str], earlier: Mapping[str, int]) -> dict[str, int]:
    """Free ports that no other stack takes while this process lives. Earlier ones are reused."""
    ports = {name: port for name, port in earlier.items() if _claim(port)}
    shuffled = random.sample(_PORTS, len(_PORTS))
    free = (port for port in shuffled if port not in _claims and _claim(port))
    return ports | {name: next(free) for name in names if name not in ports}


def _claim(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
        if port not in _claims:
            _claims[port] = socket.create_server(f"\0remit-port-{port}", family=socket.AF_UNIX)
    except OSError:
        return False
    return True
